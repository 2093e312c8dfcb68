// RUN: samp-opt %s --split-input-file --samp-decompose --samp-partition --samp-to-row \
// RUN:     --row-schedule --row-vectorize --row-to-loops \
// RUN:     | FileCheck %s --strict-whitespace

!x = tensor<?x32768xf32>

// A row whose slot is outside the table has loops of its own, which read only the logits.
// CHECK-LABEL: @samp_wide
// CHECK: scf.if
// CHECK: vector.load %arg0
// CHECK: vector.load %arg2
// CHECK: {{^    \} else}}
// CHECK-NOT: vector.load %arg2
// CHECK: vector.load %arg0
// CHECK-NOT: vector.load %arg2
// CHECK: row.team_reduce
func.func @wide(%x: !x, %biases: !x, %slot: tensor<?xi32>) -> tensor<?xi32> {
  %bias = samp.take_rows %biases, %slot : (!x, tensor<?xi32>) -> !x
  %biased = arith.addf %x, %bias : !x
  %best = samp.argmax %biased : (!x) -> tensor<?xi32>
  return %best : tensor<?xi32>
}

// -----

!x = tensor<?x128xf32>

// A narrow sweep is written once.
// CHECK-LABEL: @samp_narrow
// CHECK: vector.load %arg0
// CHECK-NOT: vector.load %arg0
// CHECK: row.team_reduce
func.func @narrow(%x: !x, %biases: !x, %slot: tensor<?xi32>) -> tensor<?xi32> {
  %bias = samp.take_rows %biases, %slot : (!x, tensor<?xi32>) -> !x
  %biased = arith.addf %x, %bias : !x
  %best = samp.argmax %biased : (!x) -> tensor<?xi32>
  return %best : tensor<?xi32>
}
