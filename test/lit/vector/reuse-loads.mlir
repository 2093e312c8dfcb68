// DEFINE: %{team} =
// DEFINE: %{lower} = samp-opt %s --samp-decompose --samp-partition --samp-to-row \
// DEFINE:     --row-schedule=overrides=team=%{team} --row-vectorize --row-to-loops --cse \
// DEFINE:     --row-reuse-loads

// The lanes of a warp load the row once for both sweeps.
// REDEFINE: %{team} = 32
// RUN: %{lower} | FileCheck %s --check-prefix=HELD
// HELD: vector.load %arg0
// HELD-NOT: load %arg0
// HELD: vector.store

// A block loads it again.
// REDEFINE: %{team} = 64
// RUN: %{lower} | FileCheck %s --check-prefix=AGAIN
// AGAIN: load %arg0
// AGAIN: math.log
// AGAIN: load %arg0

!x = tensor<?x128xf32>

func.func @two_sweeps(%x: !x) -> !x {
  %y = samp.log_softmax %x : (!x) -> !x
  return %y : !x
}
