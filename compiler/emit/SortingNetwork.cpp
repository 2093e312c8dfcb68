#include "compiler/emit/SortingNetwork.h"

namespace samp::compiler {
namespace {

void exchange(Val &first, Val &second) {
  const Val larger = max(first, second);
  second = min(first, second);
  first = larger;
}

Vals padded(Vals list, size_t size) {
  if (list.size() < size)
    list.resize(size, list.front().emitter().constant(list.front().type(), 0));
  return list;
}

} // namespace

/// Batcher's odd-even merge sort: 19 exchanges for 8 entries, where a bitonic sort takes 24.
Vals sortDescending(Vals list) {
  const size_t size = list.size();
  for (size_t run = 1; run < size; run *= 2)
    for (size_t gap = run; gap > 0; gap /= 2)
      for (size_t low = gap % run; low + gap < size; ++low) {
        const bool startsPair = (low - gap % run) / gap % 2 == 0;
        if (startsPair && low / (2 * run) == (low + gap) / (2 * run))
          exchange(list[low], list[low + gap]);
      }
  return list;
}

Vals mergeLargest(const Vals &left, const Vals &right) {
  // One list against the other reversed leaves the larger half as a bitonic sequence.
  Vals list;
  for (auto [first, second] : llvm::zip_equal(left, llvm::reverse(right)))
    list.push_back(max(first, second));
  for (size_t gap = list.size() / 2; gap > 0; gap /= 2)
    for (size_t low = 0; low < list.size(); ++low)
      if ((low & gap) == 0)
        exchange(list[low], list[low + gap]);
  return list;
}

Vals largestOf(Vals entries, size_t count) {
  entries = padded(entries, llvm::alignTo(entries.size(), count));
  Vals best;
  for (size_t first = 0; first < entries.size(); first += count) {
    const Vals run = sortDescending(Vals(llvm::ArrayRef(entries).slice(first, count)));
    best = best.empty() ? run : mergeLargest(best, run);
  }
  return best;
}

Vals mergeLanes(Vals list, size_t count, int lanes) {
  Emitter &e = list.front().emitter();
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Vals other =
        llvm::map_to_vector(list, [&](Val entry) { return e.shuffleXor(entry, distance); });
    const size_t size = std::min(2 * list.size(), count);
    list = mergeLargest(padded(list, size), padded(other, size));
  }
  return list;
}

} // namespace samp::compiler
