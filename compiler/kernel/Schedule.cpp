#include "compiler/kernel/Schedule.h"

#include "compiler/emit/Emitter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr StringLiteral kScheduleAttr = "row.schedule";

/// Small enough that few rows still spread over many multiprocessors.
constexpr int kThreadsPerSharedBlock = 128;

struct Field {
  StringLiteral name;
  int Schedule::*member;
  int lowest;
  int highest;
  bool powerOfTwo;

  [[nodiscard]] bool allows(int value) const {
    return value >= lowest && value <= highest && (!powerOfTwo || llvm::isPowerOf2_32(value));
  }
};

constexpr std::array kFields{Field{"team", &Schedule::team, 1, 1024, true},
                             Field{"cluster", &Schedule::cluster, 1, 16, true},
                             Field{"depth", &Schedule::depth, 1, 4, false},
                             Field{"registers", &Schedule::registers, 32, 255, false},
                             Field{"radix", &Schedule::radix, 0, 1, false},
                             Field{"capacity", &Schedule::capacity, 64, 1024, true},
                             Field{"overlap", &Schedule::overlap, 0, 2, false}};

} // namespace

int Schedule::threadsPerBlock() const { return fitsInWarp() ? kThreadsPerSharedBlock : team; }

row::Algorithm Schedule::algorithmFor(int64_t k) const {
  if (fitsInWarp())
    return row::Algorithm::Network;
  if (radix)
    return row::Algorithm::Radix;
  return k > kMaxThresholdK ? row::Algorithm::Estimate : row::Algorithm::Threshold;
}

std::string Schedule::text() const {
  return llvm::join(llvm::map_range(kFields,
                                    [&](const Field &field) {
                                      return field.name.str() + "=" +
                                             std::to_string(this->*field.member);
                                    }),
                    ",");
}

Status Schedule::apply(std::string_view text) {
  SmallVector<StringRef> items;
  StringRef(text).split(items, ',', -1, /*KeepEmpty=*/false);
  for (const StringRef item : items) {
    const auto [name, number] = item.split('=');
    const auto *field =
        llvm::find_if(kFields, [&](const Field &known) { return known.name == name.trim(); });
    if (field == kFields.end())
      return {ErrorCode::InvalidArgument,
              llvm::formatv("schedule: unknown field '{0}'; the fields are {1}", name,
                            llvm::join(llvm::map_range(kFields, std::mem_fn(&Field::name)), ", "))};
    int value = 0;
    if (number.trim().getAsInteger(10, value) || !field->allows(value))
      return {ErrorCode::InvalidArgument,
              llvm::formatv("schedule: expected {0} to be {1} from {2} to {3}, but got '{4}'",
                            field->name, field->powerOfTwo ? "a power of two" : "an integer",
                            field->lowest, field->highest, number)};
    this->*field->member = value;
  }
  return {};
}

void Schedule::attachTo(Operation *kernel) const {
  kernel->setAttr(kScheduleAttr,
                  row::ScheduleAttr::get(kernel->getContext(), team, cluster, depth, registers,
                                         radix, capacity, overlap, aligned));
}

FailureOr<Schedule> Schedule::of(Operation *kernel) {
  auto given = kernel->getAttrOfType<row::ScheduleAttr>(kScheduleAttr);
  if (!given)
    return kernel->emitOpError("must first go through row-schedule");
  const Schedule schedule{given.getTeam(),      given.getCluster(), given.getDepth(),
                          given.getRegisters(), given.getRadix(),   given.getCapacity(),
                          given.getOverlap(),   given.getAligned()};
  if (const Status status = Schedule().apply(schedule.text()); !status.ok())
    return kernel->emitOpError(status.message());
  return schedule;
}

Estimate::Estimate(int64_t k, int64_t columns) {
  // For independent columns, the sample's count is about Poisson. This margin then fails on a row
  // in 100,000.
  constexpr double kDeviations = 4.5;
  // The bitmap of an unsorted selection needs this much of the list's memory.
  constexpr int64_t kLeastSlots = 1024;
  // With the largest k's results, a log-sum and a count, this fills a block's shared memory.
  constexpr int64_t kMostSlots = 6776;
  // So that its margin fits, such a k takes a denser sample. Odd spacings avoid patterns in powers
  // of two, and these give a row of such a length just under a whole number of packs a thread.
  spacing = k > 2048 ? 15 : 33;
  // Memory delivers 64 bytes for each pack of the sample. In a long row, that costs more than the
  // candidates that a sparser one lets through. A smaller k often shares its kernel with a sampler,
  // which has better uses for the longer list's memory.
  if (k <= 1024 && columns >= (k < 512 ? 768 : 256) * k)
    spacing = 65;
  const double expected = static_cast<double>(k) / spacing;
  rank = static_cast<int>(expected + kDeviations * std::sqrt(expected)) + 4;
  enough = rank + rank / 16 + 1;
  usual = static_cast<int>((rank + 2 * std::sqrt(rank)) * spacing);
  auto likelyMost = static_cast<int64_t>((enough + kDeviations * std::sqrt(rank) + 4) * spacing);
  // The last 2% of the margin are not worth one more entry in the registers of 512 threads.
  if (const int64_t rest = likelyMost % 512; rest < likelyMost / 50)
    likelyMost -= rest;
  capacity =
      ceilDiv(std::min(std::clamp(likelyMost, kLeastSlots, kMostSlots), columns), kCandidateRun) *
      kCandidateRun;
}

} // namespace samp::compiler
