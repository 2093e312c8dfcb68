// RUN: samp-opt %s --samp-decompose | FileCheck %s

!x = tensor<?x64xf32>

// CHECK-LABEL: @only_where_a_logarithm_could_tell
// CHECK: math.exp %arg0 {row.subnormal}
// CHECK: math.exp %arg1 :
// CHECK: math.exp %arg2 :
func.func @only_where_a_logarithm_could_tell(%x: !x, %y: !x, %z: !x) -> (!x, !x, !x) {
  %p = math.exp %x : !x
  %q = math.exp %y : !x
  %r = math.exp %z : !x
  %scaled = arith.mulf %p, %x : !x
  %small = arith.constant 1.0e-10 : f32
  %each = samp.splat %small : (f32) -> !x
  %raised = arith.addf %q, %each : !x
  %first = math.log %scaled : !x
  %second = math.log %raised : !x
  return %first, %second, %r : !x, !x, !x
}
