#include "tools/sampc/Flags.h"

#include "tools/sampc/Support.h"

#include "llvm/ADT/StringExtras.h"

#include <algorithm>

namespace samp::cli {
namespace {

Status expected(std::string_view what, std::string_view value) {
  return invalid("expected ", what, ", got '", printable(value), "'");
}

Result<bool> parseSwitch(std::string_view value) {
  if (value == "true" || value == "1")
    return true;
  if (value == "false" || value == "0")
    return false;
  return expected("true or false", value);
}

Result<int64_t> parseInteger(std::string_view value) {
  const std::optional<Scalar> number = parseNumber(value);
  if (!number || !std::holds_alternative<int64_t>(*number))
    return expected("an integer of at most 64 bits", value);
  return std::get<int64_t>(*number);
}

template <auto Field>
Status setSwitch(Options &options, std::string_view value) {
  SAMP_ASSIGN(options.*Field, parseSwitch(value));
  return {};
}

template <auto Field>
Status setText(Options &options, std::string_view value) {
  if (value.empty())
    return invalid("the value is empty");
  options.*Field = std::string(value);
  return {};
}

Result<int> parseCount(std::string_view value) {
  // A grid has fewer blocks than this, and products of two counts still fit an int64_t.
  constexpr int64_t kMaxCount = INT32_MAX;
  SAMP_ASSIGN(const int64_t count, parseInteger(value));
  if (count < 0 || count > kMaxCount)
    return expected(concat("0 to ", kMaxCount), value);
  return static_cast<int>(count);
}

template <auto Field>
Status setCount(Options &options, std::string_view value) {
  SAMP_ASSIGN(options.*Field, parseCount(value));
  return {};
}

template <auto Field>
Status setShardCount(Options &options, std::string_view value) {
  SAMP_ASSIGN(options.sharding.*Field, parseCount(value));
  return {};
}

template <auto Field>
Status setShardList(Options &options, std::string_view value) {
  (options.sharding.*Field).clear();
  for (const llvm::StringRef word : llvm::split(value, ',')) {
    SAMP_ASSIGN(const int count, parseCount(word));
    (options.sharding.*Field).push_back(count);
  }
  return {};
}

Status setDType(Options &options, std::string_view value) {
  options.dtype = parseDType(value);
  if (!options.dtype || options.dtype == DType::Bool)
    return expected("f32, f16, bf16, i32 or i64", value);
  return {};
}

Status setIndexType(Options &options, std::string_view value) {
  options.indexType = parseDType(value);
  if (options.indexType != DType::I32 && options.indexType != DType::I64)
    return expected("i32 or i64", value);
  return {};
}

Status addSchedule(Options &options, std::string_view value) {
  if ((options.command & (Bench | Tune)) == 0 && !options.schedules.empty())
    return invalid("only 'sampc bench' and 'sampc tune' take more than one");
  options.schedules.emplace_back(value);
  return {};
}

constexpr unsigned kAll = Emit | Run | Bench | Tune | Bundle;

constexpr Flag kFlags[] = {
    {"--rows", "N", Emit | Run | Bench | Tune, Subjects::Any, "The row count, where it is dynamic",
     setCount<&Options::rows>},
    {"--cols", "N", Emit | Bench | Tune | Bundle, Subjects::Any,
     "The columns of an OP's logits, or a program's dynamic widths", setCount<&Options::cols>},
    {"--dtype", "TYPE", kAll, Subjects::Any,
     "The type of an OP's values: f32 (default), f16, bf16; run rounds to it", setDType},
    {"--index-type", "TYPE", kAll, Subjects::OnlyOps,
     "The type of an OP's integer results: i32 or i64", setIndexType},
    {"--function", "NAME", kAll, Subjects::OnlyFiles, "The function to take, if FILE has several",
     setText<&Options::function>},
    {"--fuse", "", kAll, Subjects::Any, "With =false, every op is a launch of its own",
     setSwitch<&Options::fuse>},
    {"--schedule", "TEXT", kAll, Subjects::Any,
     "Overrides choices, as in team=256,cluster=8; bench and tune take several", addSchedule},
    {"-o", "PATH", Emit | Run | Tune | Bundle, Subjects::Any,
     "The output file; for run, a folder for NAME.npy", setText<&Options::output>},
    {"--arch", "ARCH", Emit | Bundle, Subjects::Any,
     "sm_80 to sm_120 (default sm_90); bundle takes a list, as in sm_80,sm_90",
     setText<&Options::arch>},
    {"--emit", "STAGE", Emit | Bundle, Subjects::Any,
     "samp, row, vector, gpu, nvvm, llvm, ptx (default) or cubin", setText<&Options::stage>},
    {"--explain", "", Emit, Subjects::Any,
     "Prints the launches, reads and schedules, and what prevented a merge",
     setSwitch<&Options::explain>},
    {"--shards", "N,N,...", Emit, Subjects::Any,
     "The widths of the logits' shards; for --explain, or the stages by --emit=samp",
     setShardList<&Sharding::widths>},
    {"--shard", "INDEX", Emit, Subjects::Any, "Which shard's stages to take (default 0)",
     setShardCount<&Sharding::index>},
    {"--sharded", "I,J,...", Emit, Subjects::Any,
     "The numbers of the sharded arguments (default: the first matrix)",
     setShardList<&Sharding::arguments>},
    {"--max-top-k", "N", Emit, Subjects::Any, "A bound on top_k, so that only candidates travel",
     setShardCount<&Sharding::maxTopK>},
    {"--device", "DEVICE", Run | Bench | Tune, Subjects::Any, "auto (default), cuda or emulator",
     setText<&Options::device>},
    {"--data", "KIND", Bench | Tune, Subjects::Any,
     "random (default), ascending, descending, equal, masked or peaked", setText<&Options::data>},
    {"--tsv", "", Bench | Tune, Subjects::Any, "Prints tab-separated values",
     setSwitch<&Options::tsv>},
    {"--name", "NAME", Bundle, Subjects::Any, "What a bundle calls the program",
     setText<&Options::name>},
    {"--append", "", Bundle, Subjects::Any, "Keeps the other programs that the bundle has",
     setSwitch<&Options::append>},
    {"--tuning", "FILE", Bundle, Subjects::Any,
     "Bundles the schedules that sampc tune stored there", setText<&Options::tuning>},
    {"--help", "", kAll, Subjects::Any, "Prints this; after an OP, its operands and flags",
     setSwitch<&Options::help>},
    {"--version", "", kAll, Subjects::Any, "Prints the version", setSwitch<&Options::version>}};

} // namespace

std::span<const Flag> allFlags() { return kFlags; }

std::string flagOf(const ops::AttributeSpec &attribute) {
  std::string flag = concat("--", attribute.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

Result<Scalar> parseAttribute(const ops::AttributeSpec &attribute, std::string_view value) {
  if (attribute.kind == ops::AttributeKind::Flag) {
    SAMP_ASSIGN(const bool isSet, parseSwitch(value));
    return Scalar(int64_t{isSet});
  }
  if (attribute.kind == ops::AttributeKind::Integer) {
    SAMP_ASSIGN(const int64_t integer, parseInteger(value));
    return Scalar(integer);
  }
  if (const std::optional<Scalar> number = parseNumber(value))
    return *number;
  return expected("a number", value);
}

bool isBitPattern(std::string_view operand) {
  for (const ops::Op &op : ops::allOps())
    for (const ops::InputSpec &input : op.inputs)
      if (input.name == operand && input.unsignedAs == DType::I64)
        return true;
  return false;
}

std::optional<Scalar> parseNumberFor(std::string_view operand, std::string_view text) {
  return isBitPattern(operand) ? parseBitPattern(text) : parseNumber(text);
}

} // namespace samp::cli
