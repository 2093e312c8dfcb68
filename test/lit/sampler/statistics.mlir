// RUN: samp-opt %s --row-expand-sampler --cse | FileCheck %s --implicit-check-not=row.sweep

!row = memref<?x8192xf32, strided<[?, 1]>, 1>
!logits = !row.values<8192, f32>

// CHECK-LABEL: @best_entry
// CHECK: %[[R:.+]]:5 = row.sweep 8192
// CHECK: %[[X:.+]] = row.load %arg0
// CHECK-NEXT: row.softmax %[[X]] keep_slots
// CHECK-NEXT: row.argmax %[[X]]
// CHECK: %[[VALID:.+]] = arith.cmpf ogt, %[[R]]#1
// CHECK: return %[[VALID]], %[[R]]#4
func.func @best_entry(%x: !row, %row: index) -> (i1, i32) {
  %logits = row.define !logits {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.entry %value : f32
  }
  %statistics, %valid, %greedy, %best = row.statistics %logits : !logits
  return %valid, %best : i1, i32
}

// The row's settings decide which accumulators work.
// CHECK-LABEL: @filtered
// CHECK: simt.reciprocal %arg2
// CHECK: arith.cmpf olt, %arg2
// CHECK: row.sweep 8192
// CHECK: row.top_k 64 of %{{.+}} if
// CHECK-NEXT: row.softmax %{{.+}} scale %{{.+}} keep_slots if
// CHECK-NEXT: row.prefix {{.*}} list memref<1x256xi64, 3> if
func.func @filtered(%x: !row, %row: index, %t: f32, %k: i32, %p: f32) -> i1 {
  %logits = row.define !logits {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.entry %value : f32
  }
  %statistics, %valid, %greedy, %best = row.statistics %logits : !logits temperature %t : f32 top_k %k : i32 top_p %p : f32
  return %greedy : i1
}
