// The known answers of Philox4x32-10 that Random123 publishes. On constants, the rounds fold.
// RUN: samp-opt %s --simt-expand-math | FileCheck %s

// CHECK-LABEL: @zeros
// In hexadecimal: 6627e8d5 e169c58d bc57ac4c 9b00dbd8
// CHECK: return %c1713891541_i32, %c-513161843_i32, %c-1135104948_i32, %c-1694442536_i32 :
func.func @zeros() -> (i32, i32, i32, i32) {
  %w = arith.constant 0x00000000 : i32
  %r:4 = simt.philox %w, %w, %w, %w, %w, %w : i32
  return %r#0, %r#1, %r#2, %r#3 : i32, i32, i32, i32
}

// CHECK-LABEL: @ones
// In hexadecimal: 408f276d 41c83b0e a20bc7c6 6d5451fd
// CHECK: return %c1083123565_i32, %c1103641358_i32, %c-1576286266_i32, %c1834242557_i32 :
func.func @ones() -> (i32, i32, i32, i32) {
  %w = arith.constant 0xffffffff : i32
  %r:4 = simt.philox %w, %w, %w, %w, %w, %w : i32
  return %r#0, %r#1, %r#2, %r#3 : i32, i32, i32, i32
}

// CHECK-LABEL: @digits_of_pi
// In hexadecimal: d16cfe09 94fdcceb 5001e420 24126ea1
// CHECK: return %c-781386231_i32, %c-1795306261_i32, %c1342301216_i32, %c605187745_i32 :
func.func @digits_of_pi() -> (i32, i32, i32, i32) {
  %c0 = arith.constant 0x243f6a88 : i32
  %c1 = arith.constant 0x85a308d3 : i32
  %c2 = arith.constant 0x13198a2e : i32
  %c3 = arith.constant 0x03707344 : i32
  %k0 = arith.constant 0xa4093822 : i32
  %k1 = arith.constant 0x299f31d0 : i32
  %r:4 = simt.philox %c0, %c1, %c2, %c3, %k0, %k1 : i32
  return %r#0, %r#1, %r#2, %r#3 : i32, i32, i32, i32
}
