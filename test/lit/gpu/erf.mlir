// RUN: samp-opt %s --simt-expand-math | FileCheck %s --implicit-check-not=math.erf \
// RUN:     --implicit-check-not=arith.divf

// It is a quotient of polynomials, and only the rare branch of that division is in f64.
// CHECK-LABEL: @erf
// CHECK-NOT: f64
// CHECK: scf.if
// CHECK-NOT: f64
// CHECK: } else {
// CHECK: f64
func.func @erf(%x: f32) -> f32 {
  %y = math.erf %x : f32
  return %y : f32
}
