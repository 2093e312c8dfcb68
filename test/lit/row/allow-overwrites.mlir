// RUN: samp-opt %s --split-input-file --verify-diagnostics --samp-decompose --samp-partition \
// RUN:     --samp-to-row --row-allow-overwrites | FileCheck %s

!x = tensor<?x32000xf32>

// The overwritten argument is no longer read-only, and the other still is.
// CHECK-LABEL: func.func @samp_after_a_reduction
// CHECK-DAG: {row.buffer = 0 : i64}
// CHECK-DAG: {row.buffer = 1 : i64, row.read_only}
func.func @after_a_reduction(%x: !x, %bias: !x) -> (!x {samp.overwrites = 0}) {
  %biased = arith.addf %x, %bias : !x
  %y = samp.log_softmax %biased : (!x) -> !x
  return %y : !x
}

// -----

!x = tensor<?x32000xf32>
!ids = tensor<?x32000xi32>

func.func @other_columns(%x: !x, %ids: !ids) -> (!x {samp.overwrites = 0}) {
  // expected-error @+1 {{'result0' cannot overwrite 'arg0', which is read at other columns}}
  %y = samp.gather %x, %ids : (!x, !ids) -> !x
  return %y : !x
}

// -----

!x = tensor<?x32000xf32>

func.func @other_rows(%x: !x, %slot: tensor<?xi32>) -> (!x {samp.overwrites = 0}) {
  // expected-error @+1 {{'result0' cannot overwrite 'arg0'}}
  %y = samp.take_rows %x, %slot : (!x, tensor<?xi32>) -> !x
  return %y : !x
}

// -----

// expected-error @+1 {{expected samp.overwrites to number an argument of the result's type}}
func.func @other_type(%x: tensor<?x8xf16>) -> (tensor<?x8xf32> {samp.overwrites = 0}) {
  %y = arith.extf %x : tensor<?x8xf16> to tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
