#include "compiler/kernel/Schedule.h"

#include "compiler/kernel/Heuristics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr StringLiteral kScheduleAttr = "row.schedule";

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

Algorithm Schedule::algorithmFor(int64_t k, bool isTiny) const {
  if (fitsInWarp())
    return Algorithm::InWarp;
  if (radix)
    return Algorithm::Radix;
  if (isTiny)
    return Algorithm::Whole;
  return k > kMaxThresholdK ? Algorithm::Sample : Algorithm::Threshold;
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

} // namespace samp::compiler
