// RUN: samp-opt %s --split-input-file --samp-tag-rows --cse | FileCheck %s

!x = tensor<?x8xf32>

// One `splat` for both would tie the rows of %x to those of %y.
// CHECK-LABEL: @unrelated
// CHECK-COUNT-2: samp.splat
func.func @unrelated(%x: !x, %y: !x) -> (!x, !x) {
  %one = arith.constant 1.0 : f32
  %for_x = samp.splat %one : (f32) -> !x
  %for_y = samp.splat %one : (f32) -> !x
  %a = arith.addf %x, %for_x : !x
  %b = arith.addf %y, %for_y : !x
  return %a, %b : !x, !x
}

// -----

!x = tensor<?x8xf32>

// CHECK-LABEL: @related
// CHECK: samp.splat
// CHECK-NOT: samp.splat
func.func @related(%x: !x, %y: !x) -> !x {
  %one = arith.constant 1.0 : f32
  %for_x = samp.splat %one : (f32) -> !x
  %for_y = samp.splat %one : (f32) -> !x
  %a = arith.addf %x, %for_x : !x
  %b = arith.addf %y, %for_y : !x
  %product = arith.mulf %a, %b : !x
  return %product : !x
}
