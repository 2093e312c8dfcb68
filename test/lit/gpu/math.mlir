// RUN: samp-opt %s --simt-expand-math | FileCheck %s --implicit-check-not=' f64' \
// RUN:     --implicit-check-not='math.{{(exp|expm1|log|log10|log1p|tanh|powf|erf) }}'

// CHECK-LABEL: @exp
// CHECK: %[[LOG2E:.+]] = arith.constant 1.44269502 : f32
// CHECK: %[[SCALED:.+]] = arith.mulf %arg0, %[[LOG2E]]
// CHECK: %[[Y:.+]] = math.exp2 %[[SCALED]] : f32
// CHECK: return %[[Y]]
func.func @exp(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}

// Near 1 the instruction is too coarse, and a series takes over.
// CHECK-LABEL: @log
// CHECK-DAG: math.log2 %arg0 : f32
// CHECK-DAG: math.fma
// CHECK: arith.select
func.func @log(%x: f32) -> f32 {
  %y = math.log %x : f32
  return %y : f32
}

// CHECK-LABEL: @each_lane_in_f32
// CHECK-COUNT-2: math.exp2 %{{.+}} : f32
// CHECK: vector.from_elements {{.*}} : vector<2xbf16>
func.func @each_lane_in_f32(%x: vector<2xbf16>) -> vector<2xbf16> {
  %y = math.exp2 %x : vector<2xbf16>
  return %y : vector<2xbf16>
}

// None of these is left for a device library.
// CHECK-LABEL: @library_functions
func.func @library_functions(%x: f32) -> f32 {
  %0 = math.expm1 %x : f32
  %1 = math.log10 %0 : f32
  %2 = math.log1p %1 : f32
  %3 = math.tanh %2 : f32
  %4 = math.powf %3, %x : f32
  return %4 : f32
}
