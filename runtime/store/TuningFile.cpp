#include "runtime/store/TuningFile.h"

#include "runtime/launch/Errors.h"
#include "runtime/store/Environment.h"
#include "runtime/store/Files.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

namespace samp::store {
namespace {

constexpr std::string_view kMagic = "samp-tuning ";
constexpr std::string_view kHeading =
    "# program\tlaunch\tdevice\tsm\tmultiprocessors\trows\tschedule\tnote";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr int kVersion = 1;
constexpr size_t kFields = 8;
constexpr size_t kMaxFileBytes = 16 << 20;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// Lines end with LF, CRLF or CR. Joining files can leave a byte-order mark on any of them.
std::vector<std::string_view> linesOf(std::string_view text) {
  std::vector<std::string_view> lines;
  for (const std::string_view part : split(text, '\n')) {
    for (std::string_view line : split(trimmed(part), '\r')) {
      if (line.starts_with(kByteOrderMark))
        line.remove_prefix(kByteOrderMark.size());
      lines.push_back(trimmed(line));
    }
  }
  return lines;
}

template <class T>
bool parseCount(std::string_view text, T least, T &count) {
  const char *end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, count);
  return parsed.ec == std::errc() && parsed.ptr == end && count >= least;
}

std::string asField(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  return text;
}

Result<Tuning> decodeLine(std::string_view line) {
  std::vector<std::string_view> fields = split(line, '\t');
  std::ranges::transform(fields, fields.begin(), trimmed);
  // An empty note has gone with the line's trailing space.
  if (fields.size() == kFields - 1)
    fields.emplace_back();
  if (fields.size() != kFields)
    return invalid("expected ", kFields, " fields between tabs, got ", fields.size());
  Tuning tuning{.program = std::string(fields[0]),
                .device = std::string(fields[2]),
                .schedule = std::string(fields[6]),
                .note = std::string(fields[7])};
  if (!parseCount(fields[1], 0, tuning.kernel) || !parseCount(fields[3], 1, tuning.arch) ||
      !parseCount(fields[4], 1, tuning.multiprocessors) ||
      !parseCount<int64_t>(fields[5], 1, tuning.rows))
    return invalid("expected counts for the launch, architecture, multiprocessors and rows");
  return tuning;
}

/// Empty unless the line is a header.
std::optional<int> versionIn(std::string_view line) {
  int version = 0;
  if (line.starts_with(kMagic) && parseCount(trimmed(line.substr(kMagic.size())), 0, version))
    return version;
  return std::nullopt;
}

Status checkVersion(std::optional<int> version) {
  if (!version)
    return invalid("not a tuning file: expected UTF-8 text that starts with '", kMagic, kVersion,
                   "'");
  if (*version != kVersion)
    return invalid("expected version ", kVersion, " of the tuning format, got version ", *version);
  return {};
}

Result<TuningFile> readTuningFile(const std::string &path) {
  const Result<std::string> text = readFile(path, kMaxFileBytes);
  SAMP_TRY(text);
  Result<TuningFile> file = decodeTunings(*text);
  if (!file.ok())
    return invalid(path, ": ", file.status().message());
  return file;
}

bool exists(const std::string &path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

} // namespace

std::string encodeTunings(const Tunings &tunings) {
  std::string text = concat(kMagic, kVersion, "\n", kHeading, "\n");
  for (const Tuning &tuning : tunings)
    text += concat(asField(tuning.program), "\t", tuning.kernel, "\t", asField(tuning.device), "\t",
                   tuning.arch, "\t", tuning.multiprocessors, "\t", tuning.rows, "\t",
                   asField(tuning.schedule), "\t", asField(tuning.note), "\n");
  return text;
}

Result<TuningFile> decodeTunings(std::string_view text) {
  TuningFile file;
  // Of the latest header. Files that were joined have one each.
  std::optional<int> version;
  size_t number = 0;
  for (const std::string_view line : linesOf(text)) {
    ++number;
    if (line.empty() || line == kHeading)
      continue;
    if (line.starts_with('#')) {
      file.otherLines.emplace_back(line);
      continue;
    }
    const std::optional<int> stated = versionIn(line);
    if (!version)
      SAMP_TRY(checkVersion(stated));
    version = stated ? stated : version;
    if (stated == kVersion)
      continue;
    Result<Tuning> tuning = version == kVersion ? decodeLine(line) : checkVersion(version);
    if (tuning.ok()) {
      file.tunings.push_back(*std::move(tuning));
      continue;
    }
    file.otherLines.emplace_back(line);
    file.problems.push_back(concat("line ", number, ": ", tuning.status().message()));
  }
  return file;
}

std::string tuningPath() {
  if (const std::string_view path = variable("SAMP_TUNING_FILE"); !path.empty())
    return std::string(path);
  const std::string folder = cacheFolder();
  return folder.empty() ? "" : folder + "/tuning.tsv";
}

Result<Tunings> readTunings(const std::string &path) {
  Result<TuningFile> file = readTuningFile(path);
  SAMP_TRY(file);
  for (const std::string &problem : file->problems)
    warnOnce(path + problem, concat(path, ": skipping ", problem));
  return std::move(file->tunings);
}

Result<Tunings> readTuningsIfAny(const std::string &path) {
  return exists(path) ? readTunings(path) : Tunings();
}

Status updateTunings(const std::string &path, const std::function<void(Tunings &)> &change) {
  const Result<std::string> target = followLinks(path);
  SAMP_TRY(target);
  SAMP_TRY(createPrivateFolder(folderOf(*target)));
  const UpdateLock lock(*target);
  Result<TuningFile> file = exists(*target) ? readTuningFile(*target) : TuningFile();
  SAMP_TRY(file);
  change(file->tunings);
  std::string text = encodeTunings(file->tunings);
  for (const std::string &line : file->otherLines)
    text += line + "\n";
  return writeFileAtomically(*target, text);
}

} // namespace samp::store
