// The schedules that `sampc tune` found, as a text file that people can read, copy and edit.
#pragma once

#include "samp/status.h"

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace samp::store {

/// One line of the file. No text in it holds a tab or a line break.
struct Tuning {
  /// A hash of the program, which covers its types, columns and attributes.
  std::string program;
  /// Index into `Plan::kernels`.
  int kernel = 0;
  /// The GPU's name, or "emulator".
  std::string device;
  int arch = 0;
  int multiprocessors = 0;
  /// The launched rows that were timed. The schedule serves the whole range that holds them.
  int64_t rows = 0;
  std::string schedule;
  /// For people.
  std::string note;

  friend bool operator==(const Tuning &, const Tuning &) = default;
};

/// Where two lines apply to the same calls, the later one holds.
using Tunings = std::vector<Tuning>;

struct TuningFile {
  Tunings tunings;
  /// Comments and lines that could not be read. Rewriting the file keeps them.
  std::vector<std::string> otherLines;
  /// Why lines could not be read, as "line 3: ...".
  std::vector<std::string> problems;
};

std::string encodeTunings(const Tunings &tunings);
/// Fails only if this is no tuning file, or one of another version.
Result<TuningFile> decodeTunings(std::string_view text);

/// SAMP_TUNING_FILE, or else a file in the cache folder. Empty if there is no such folder.
std::string tuningPath();

/// Warns of each line that it cannot read.
Result<Tunings> readTunings(const std::string &path);
/// A file that does not exist holds none.
Result<Tunings> readTuningsIfAny(const std::string &path);

/// Rewrites the file atomically. Processes take turns, so that none loses another's change.
Status updateTunings(const std::string &path, const std::function<void(Tunings &)> &change);

} // namespace samp::store
