// RUN: samp-opt %s --row-expand-sampler --cse | FileCheck %s

!row = memref<?x8192xf32, strided<[?, 1]>, 1>
!logits = !row.values<8192, f32>
!words = memref<?x256xi32, strided<[?, 1]>, 1>

// CHECK-LABEL: @mask
// CHECK: %[[X:.+]] = row.load %arg0[%arg2, %arg3]
// CHECK: arith.shrui %arg3, %c5_i32
// CHECK: %[[WORD:.+]] = row.load %arg1
// CHECK: arith.shrui %[[WORD]]
// CHECK: %[[LOWEST:.+]] = arith.constant 0xFF800000
// CHECK: %[[Y:.+]] = arith.select %{{.+}}, %[[X]], %[[LOWEST]]
// CHECK: return %[[Y]]
func.func @mask(%x: !row, %bits: !words, %row: index, %token: i32) -> f32 {
  %logits = row.define !logits {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.entry %value : f32
  }
  %words = row.define !row.values<256, i32> {
  ^bb0(%column: i32):
    %word = row.load %bits[%row, %column] : !words
    row.entry %word : i32
  }
  %allowed = row.mask %logits by %words : !logits, !row.values<256, i32>
  %y = row.at %allowed[%token] : !logits
  return %y : f32
}
