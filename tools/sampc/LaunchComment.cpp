#include "tools/sampc/LaunchComment.h"

#include "tools/sampc/Support.h"

namespace samp::cli {
namespace {

using compiler::Buffer;
using compiler::Plan;

constexpr int kPortableCluster = 8;
constexpr int kDefaultSharedBytes = 48 << 10;

std::string extentName(const Plan &plan, int extent) {
  const auto rowCounts = static_cast<int>(
      std::ssize(plan.extents) - std::ranges::count_if(plan.buffers, &Buffer::hasDynamicWidth));
  if (plan.isWidth(extent))
    return concat("cols", extent - rowCounts);
  return rowCounts == 1 ? "rows" : concat("rows", extent);
}

std::string widthOf(const Plan &plan, const Buffer &buffer) {
  return buffer.hasDynamicWidth() ? extentName(plan, buffer.widthExtent) : concat(buffer.cols);
}

std::string limitOf(const Plan &plan, int extent) {
  if (const std::optional<int64_t> size = plan.extents[extent])
    return concat("; must be ", *size);
  const bool countsColumns =
      plan.isWidth(extent) || std::ranges::any_of(plan.buffers, [&](const Buffer &buffer) {
        return buffer.contiguous && buffer.extent == extent;
      });
  return countsColumns ? concat("; at most ", compiler::kMaxDynamicWidth) : "";
}

std::string describe(const Plan &plan, const Buffer &buffer) {
  const char *role = buffer.role == compiler::Role::Input    ? "input"
                     : buffer.role == compiler::Role::Output ? "output"
                                                             : "scratch";
  return concat(
      role, " ", buffer.name, ": ", buffer.dtype, "[", extentName(plan, buffer.extent),
      buffer.rank == 2 ? ", " + widthOf(plan, buffer) : "", "]",
      buffer.fill ? concat(", may be left partly untouched (fill with ", *buffer.fill, ")") : "");
}

std::vector<std::string> parameters(const Plan &plan, const compiler::Kernel &kernel) {
  std::vector<std::string> list;
  for (const int index : kernel.buffers) {
    const Buffer &buffer = plan.buffers[index];
    list.push_back("pointer to " + describe(plan, buffer));
    list.push_back(concat("i64 row stride of ", buffer.name, ", in elements",
                          buffer.contiguous ? "; must be 1" : ""));
  }
  for (int extent = 0; extent < std::ssize(plan.extents); ++extent)
    list.push_back(concat("i64 ", extentName(plan, extent), limitOf(plan, extent)));
  return list;
}

std::string rowRange(const std::string &rows, RowRange range) {
  if (range.last == INT64_MAX)
    return concat(rows, " >= ", range.first);
  return concat(range.first, " <= ", rows, " <= ", range.last);
}

std::string alignment(const Plan &plan, const compiler::Kernel &kernel, bool aligned) {
  if (!aligned || kernel.wideBuffers.empty())
    return "that of each element";
  return concat(
      "every row of ",
      joined(kernel.wideBuffers, ", ", [&](int index) { return plan.buffers[index].name; }),
      " starts on a multiple of ", compiler::kPackBytes, " bytes");
}

} // namespace

std::string launchComment(std::string_view marker, const Plan &plan, int kernelIndex,
                          const compiler::Entry &entry, std::string_view schedule,
                          const Serves &serves) {
  const compiler::Kernel &kernel = plan.kernels[kernelIndex];
  const std::string rows = concat(extentName(plan, kernel.extent),
                                  kernel.rowsPerUnit == 1 ? "" : concat(" * ", kernel.rowsPerUnit));
  const std::string teams =
      entry.rowsPerBlock == 1 ? rows : concat("ceil(", rows, " / ", entry.rowsPerBlock, ")");

  std::string text;
  const auto line = [&](const auto &...parts) {
    text += concat(marker, " ", printable(concat(parts...)), "\n");
  };
  line("entry: ", entry.symbol);
  line("launch: ", kernelIndex + 1, " of ", plan.kernels.size(), " in ", plan.name);
  line("use when: ",
       joined(serves.rows, " or ", [&](RowRange range) { return rowRange(rows, range); }));
  line("alignment: ", alignment(plan, kernel, serves.aligned));
  line("schedule: ", schedule);
  line("grid: ", teams, entry.cluster == 1 ? "" : concat(" * ", entry.cluster), " blocks");
  line("block: ", entry.threads, " threads");
  line("cluster: ", entry.cluster,
       entry.cluster > kPortableCluster ? " (allow a non-portable cluster size)" : "");
  line("shared memory: ", entry.sharedBytes, " bytes, dynamic",
       entry.sharedBytes > kDefaultSharedBytes ? " (raise the function's limit)" : "");
  if (entry.overlapsLaunch)
    line("programmatic stream serialization: allowed");
  line("parameters, 8 bytes each:");
  int position = 0;
  for (const std::string &parameter : parameters(plan, kernel))
    line("  ", position++, ": ", parameter);
  return text;
}

} // namespace samp::cli
