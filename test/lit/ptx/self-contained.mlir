// The PTX needs no libdevice: it declares no function and calls none.
// DEFINE: %{check} = FileCheck %s --implicit-check-not=.func --implicit-check-not=call \
// DEFINE:     --implicit-check-not=__nv_
// RUN: sampc %s --rows 4 --arch sm_80 | %{check}
// RUN: sampc %s --rows 4 --arch sm_90 | %{check}
// RUN: sampc sample --cols 4096 --rows 4 temperature=f32 min_p=f32 | %{check}

// CHECK: .entry
// CHECK-DAG: ex2.approx
// CHECK-DAG: lg2.approx

!row = tensor<?x8xbf16>

func.func @math(%x: !row) -> !row {
  %0 = math.exp %x : !row
  %1 = math.exp2 %0 : !row
  %2 = math.expm1 %1 : !row
  %3 = math.log %2 : !row
  %4 = math.log2 %3 : !row
  %5 = math.log10 %4 : !row
  %6 = math.log1p %5 : !row
  %7 = math.sqrt %6 : !row
  %8 = math.rsqrt %7 : !row
  %9 = math.tanh %8 : !row
  %10 = math.powf %9, %x : !row
  %11 = math.erf %10 : !row
  %12 = math.ceil %11 : !row
  %13 = math.roundeven %12 : !row
  %14 = math.round %13 : !row
  %15 = arith.divf %14, %x : !row
  return %15 : !row
}
