// RUN: samp-opt %s --row-merge-accumulators | FileCheck %s --implicit-check-not=row.sweep \
// RUN:     --implicit-check-not=row.top_k --implicit-check-not=row.softmax \
// RUN:     --implicit-check-not=row.argmax --implicit-check-not=row.reduce

// CHECK-LABEL: @equal
// CHECK: %[[SUM:.+]] = row.sweep 4096 -> i32 {
// CHECK: row.reduce add
// CHECK: return %[[SUM]], %[[SUM]]
func.func @equal() -> (i32, i32) {
  %r:2 = row.sweep 4096 -> i32, i32 {
  ^bb0(%column: i32):
    row.reduce add %column : i32
    row.reduce add %column : i32
  }
  return %r#0, %r#1 : i32, i32
}

// CHECK-LABEL: @prefixes_of_a_list
// CHECK: %[[R:.+]]:4 = row.sweep
// CHECK: row.top_k 64 of
// CHECK: row.top_k 2 smallest of
// CHECK: %[[BEST:.+]] = row.load %[[R]]#1[%c0{{.*}}, %c0_i32{{.*}}]
// CHECK: %[[FEW:.+]] = row.load %[[R]]#1[%arg1, %arg2]
// CHECK: return %[[BEST]], %[[FEW]]
func.func @prefixes_of_a_list(%x: f32, %row: index, %rank: i32) -> (i32, i32, i32, i32) {
  %r:7 = row.sweep 4096 -> i32, memref<1x20xf32, 3>, memref<1x20xi32, 3>, memref<1x64xf32, 3>,
                           memref<1x64xi32, 3>, memref<1x2xf32, 3>, memref<1x2xi32, 3> {
  ^bb0(%column: i32):
    row.argmax %x : f32
    row.top_k 20 of %x : f32
    row.top_k 64 of %x : f32
    row.top_k 2 smallest of %x : f32
  }
  %few = row.load %r#2[%row, %rank] : memref<1x20xi32, 3>
  %many = row.load %r#4[%row, %rank] : memref<1x64xi32, 3>
  %least = row.load %r#6[%row, %rank] : memref<1x2xi32, 3>
  return %r#0, %few, %many, %least : i32, i32, i32, i32
}

// CHECK-LABEL: @log_sums
// CHECK: %[[R:.+]]:6 = row.sweep
// CHECK: row.softmax %arg0 keep_slots
// CHECK: row.softmax %arg0 scale
// CHECK: return %[[R]]#1, %[[R]]#1, %[[R]]#5
func.func @log_sums(%x: f32, %scale: f32) -> (f32, f32, f32) {
  %r:8 = row.sweep 4096 -> f32, f32, f32, f32, memref<1x128xf32, 3>, memref<1x128xf32, 3>, f32, f32 {
  ^bb0(%column: i32):
    row.softmax %x : f32
    row.softmax %x keep_slots : f32
    row.softmax %x scale %scale : f32
  }
  return %r#1, %r#3, %r#7 : f32, f32, f32
}

// CHECK-LABEL: @unused
func.func @unused(%x: f32) {
  row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    row.argmax %x : f32
  }
  return
}
