// RUN: samp-opt %s --simt-expand-collectives | FileCheck %s --implicit-check-not=simt.

// CHECK-LABEL: @one_instruction
// CHECK: simt.reduce max %arg0 lanes 32 : i32
// CHECK: simt.shuffle %arg0 xor %arg1 : i32
func.func @one_instruction(%x: i32, %lane: i32) {
  simt.reduce max %x lanes 32 : i32
  simt.shuffle %x xor %lane : i32
  return
}

// The bits of a float sum depend on this order: the farthest lanes first.
// CHECK-LABEL: @float_sum
// CHECK: simt.shuffle %{{.+}} xor %c4_i32 : i32
// CHECK: arith.addf
// CHECK: simt.shuffle %{{.+}} xor %c2_i32 : i32
// CHECK: arith.addf
// CHECK: simt.shuffle %{{.+}} xor %c1_i32 : i32
// CHECK: %[[SUM:.+]] = arith.addf
// CHECK: return %[[SUM]]
func.func @float_sum(%x: f32) -> f32 {
  %sum = simt.reduce add %x lanes 8 : f32
  return %sum : f32
}

// CHECK-LABEL: @wide_maximum
// CHECK: %[[HIGH:.+]] = simt.reduce max %{{.+}} lanes 32 : i32
// CHECK: %[[LEADS:.+]] = arith.cmpi eq, %{{.+}}, %[[HIGH]]
// CHECK: %[[LOW:.+]] = arith.select %[[LEADS]]
// CHECK: simt.reduce max %[[LOW]] lanes 32 : i32
func.func @wide_maximum(%x: i64) -> i64 {
  %max = simt.reduce max %x lanes 32 : i64
  return %max : i64
}

// CHECK-LABEL: @wide_shuffle
// CHECK-COUNT-2: simt.shuffle %{{.+}} from %arg1 : i32
func.func @wide_shuffle(%x: i64, %lane: i32) -> i64 {
  %other = simt.shuffle %x from %lane : i64
  return %other : i64
}
