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

template <class T>
bool parseCount(std::string_view text, T least, T &count) {
  const char *end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, count);
  return parsed.ec == std::errc() && parsed.ptr == end && count >= least;
}

std::string asField(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n'; }, ' ');
  return text;
}

Result<Tuning> decodeLine(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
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

} // namespace

std::string encodeTunings(const Tunings &tunings) {
  std::string text = concat(
      kMagic, kVersion, "\n# program\tlaunch\tdevice\tsm\tmultiprocessors\trows\tschedule\tnote\n");
  for (const Tuning &tuning : tunings)
    text += concat(asField(tuning.program), "\t", tuning.kernel, "\t", asField(tuning.device), "\t",
                   tuning.arch, "\t", tuning.multiprocessors, "\t", tuning.rows, "\t",
                   asField(tuning.schedule), "\t", asField(tuning.note), "\n");
  return text;
}

Result<Tunings> decodeTunings(std::string_view file) {
  const std::vector<std::string_view> lines = split(file, '\n');
  int version = 0;
  if (!lines[0].starts_with(kMagic) || !parseCount(lines[0].substr(kMagic.size()), 0, version))
    return invalid("not a tuning file");
  if (version != kVersion)
    return invalid("expected version ", kVersion, " of the tuning format, got version ", version);
  Tunings tunings;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].empty() || lines[i].starts_with('#'))
      continue;
    Result<Tuning> tuning = decodeLine(lines[i]);
    if (!tuning.ok())
      return invalid("line ", i + 1, ": ", tuning.status().message());
    tunings.push_back(*std::move(tuning));
  }
  return tunings;
}

std::string tuningPath() {
  if (const std::string_view path = variable("SAMP_TUNING_FILE"); !path.empty())
    return std::string(path);
  const std::string folder = cacheFolder();
  return folder.empty() ? "" : folder + "/tuning.tsv";
}

Result<Tunings> readTunings(const std::string &path) {
  const Result<std::string> file = readFile(path, kMaxFileBytes);
  SAMP_TRY(file);
  Result<Tunings> tunings = decodeTunings(*file);
  if (!tunings.ok())
    return invalid(path, ": ", tunings.status().message());
  return tunings;
}

Result<Tunings> readTuningsIfAny(const std::string &path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? readTunings(path) : Tunings();
}

Status updateTunings(const std::string &path, const std::function<void(Tunings &)> &change) {
  SAMP_TRY(createPrivateFolder(folderOf(path)));
  const UpdateLock lock(path);
  Result<Tunings> tunings = readTuningsIfAny(path);
  SAMP_TRY(tunings);
  change(*tunings);
  return writeFileAtomically(path, encodeTunings(*tunings));
}

} // namespace samp::store
