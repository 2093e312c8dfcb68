// Text in the generic form stays valid when an op gains optional operands.
// RUN: sampc %s --function properties --emit samp | FileCheck %s
// RUN: sampc %s --function attributes --emit samp | FileCheck %s
// RUN: sampc %s --function no_sizes --emit samp | FileCheck %s --check-prefix=NONE

!i = tensor<?xi32>
!f = tensor<?xf32>
!x = tensor<?x9xf32>

// CHECK: samp.reject_random %arg0, %arg1, %arg0, %arg0, %arg0, %arg0 min_p = %arg2 max_draft = 3
func.func @properties(%i: !i, %x: !x, %f: !f) -> tensor<?x4xi32> {
  %0:2 = "samp.reject_random"(%i, %x, %i, %i, %i, %i, %f)
      <{max_draft = 3 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1>}>
      : (!i, !x, !i, !i, !i, !i, !f) -> (tensor<?x4xi32>, tensor<?xi1>)
  return %0#0 : tensor<?x4xi32>
}

func.func @attributes(%i: !i, %x: !x, %f: !f) -> tensor<?x4xi32> {
  %0:2 = "samp.reject_random"(%i, %x, %i, %i, %i, %i, %f)
      {max_draft = 3 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1>}
      : (!i, !x, !i, !i, !i, !i, !f) -> (tensor<?x4xi32>, tensor<?xi1>)
  return %0#0 : tensor<?x4xi32>
}

// An op with one optional operand has no sizes at all.
// NONE: samp.topk %arg1 lengths = %arg0 k = 2
// NONE: samp.truncate %arg1 top_k = %arg0 :
func.func @no_sizes(%i: !i, %x: !x) -> (tensor<?x2xi32>, !x) {
  %0:2 = "samp.topk"(%x, %i) <{k = 2 : i64}> : (!x, !i) -> (tensor<?x2xf32>, tensor<?x2xi32>)
  %1 = "samp.truncate"(%x, %i) : (!x, !i) -> !x
  return %0#1, %1 : tensor<?x2xi32>, !x
}
