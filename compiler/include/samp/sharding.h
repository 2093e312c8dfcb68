// Logits whose columns are spread over several devices.
#pragma once

#include <cstdint>
#include <vector>

namespace samp {

struct Sharding {
  /// The columns of each shard, in order. Those past the program's own are padding.
  std::vector<int64_t> widths;
  /// Which of them this device has.
  int index = 0;
  /// The program's arguments that are spread so. All devices have the others whole.
  std::vector<int> arguments{0};
  /// A bound on every `top_k`, or 0 for none.
  int64_t maxTopK = 0;
};

} // namespace samp
