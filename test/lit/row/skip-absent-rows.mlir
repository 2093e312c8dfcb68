// RUN: samp-opt %s --split-input-file --samp-decompose --samp-partition --samp-to-row \
// RUN:     --row-vectorize --row-skip-absent-rows | FileCheck %s

!x = tensor<?x32000xf32>

// The loads stay in front of the branch, whose second arm sees zeros for the table's row.
// CHECK-LABEL: @samp_wide
// CHECK: %[[X:.+]] = row.load_pack %arg0
// CHECK-NEXT: %[[BIAS:.+]] = row.load_pack %{{.+}} if %[[PRESENT:[0-9]+]]
// CHECK-NEXT: %[[BIASED:.+]] = scf.if %[[PRESENT]]
// CHECK-NEXT: arith.addf %[[X]], %[[BIAS]]
// CHECK: } else {
// CHECK-NEXT: %[[ZEROS:.+]] = arith.constant dense<0.0
// CHECK-NEXT: arith.addf %[[X]], %[[ZEROS]]
// CHECK: row.argmax %[[BIASED]]
func.func @wide(%x: !x, %biases: !x, %slot: tensor<?xi32>) -> tensor<?xi32> {
  %bias = samp.take_rows %biases, %slot : (!x, tensor<?xi32>) -> !x
  %biased = arith.addf %x, %bias : !x
  %best = samp.argmax %biased : (!x) -> tensor<?xi32>
  return %best : tensor<?xi32>
}

// -----

!x = tensor<?x256xf32>

// A narrow sweep keeps its one body.
// CHECK-LABEL: @samp_narrow
// CHECK: row.sweep 256
// CHECK-NOT: scf.if
// CHECK: row.argmax
func.func @narrow(%x: !x, %biases: !x, %slot: tensor<?xi32>) -> tensor<?xi32> {
  %bias = samp.take_rows %biases, %slot : (!x, tensor<?xi32>) -> !x
  %biased = arith.addf %x, %bias : !x
  %best = samp.argmax %biased : (!x) -> tensor<?xi32>
  return %best : tensor<?xi32>
}
