// A benchmark's inputs on the device, with enough copies of the logits that none stays cached.
#pragma once

#include "tools/sampc/BenchData.h"
#include "tools/sampc/Subject.h"

namespace samp::cli {

struct BenchInputs {
  struct Copy {
    std::vector<TensorView> inputs;
    /// The same logits, as the read floor takes them.
    TensorView packs;
  };
  /// Small inputs are the same in all of them. With no logits there is one.
  std::vector<Copy> copies;
  /// How many calls one replay makes.
  int64_t calls = 1;
  /// What the floor reads: the logits, or if there are none, as much as the other inputs hold.
  int64_t bytes = 0;
  std::vector<Tensor> memory;
};

/// Every extent of `subject` is known.
Result<BenchInputs> makeBenchInputs(const Subject &subject, const Options &options, Device device);

} // namespace samp::cli
