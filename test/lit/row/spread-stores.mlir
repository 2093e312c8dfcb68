// RUN: samp-opt %s --split-input-file --samp-decompose --samp-partition --samp-to-row --row-spread-stores | FileCheck %s

// CHECK-LABEL: func.func @samp_negated
// CHECK-SAME: row.is_spread, row.rows_per_unit = 16
// CHECK: arith.divui
// CHECK: row.sweep 32000
func.func @negated(%x: tensor<?x32000xf32>) -> tensor<?x32000xf32> {
  %y = arith.negf %x : tensor<?x32000xf32>
  return %y : tensor<?x32000xf32>
}

// -----

// Each team would repeat the log-sum.
// CHECK-LABEL: func.func @samp_normalised
// CHECK-NOT: row.is_spread
// CHECK: row.sweep 32000
func.func @normalised(%x: tensor<?x32000xf32>) -> tensor<?x32000xf32> {
  %y = samp.log_softmax %x : (tensor<?x32000xf32>) -> tensor<?x32000xf32>
  return %y : tensor<?x32000xf32>
}
