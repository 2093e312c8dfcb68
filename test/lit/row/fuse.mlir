// RUN: samp-opt %s --row-fuse | FileCheck %s --implicit-check-not=row.sweep

!row = memref<?x4096xf32, strided<[?, 1]>, 1>

// CHECK-LABEL: @siblings
// CHECK: %[[ALL:.+]]:2 = row.sweep 4096 -> i32, f32
// CHECK: row.argmax
// CHECK: row.reduce add
// CHECK: return %[[ALL]]#0, %[[ALL]]#1
func.func @siblings(%x: !row, %row: index) -> (i32, f32) {
  %first = row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.argmax %value : f32
  }
  %sum = row.sweep 4096 -> f32 {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.reduce add %value : f32
  }
  return %first, %sum : i32, f32
}

// The last sweep moves up into the first phase; the second needs that phase's result.
// CHECK-LABEL: @phases
// CHECK: %[[FIRST:.+]]:2 = row.sweep 4096 -> f32, i32
// CHECK: row.reduce max
// CHECK: row.argmax
// CHECK: %[[BAR:.+]] = arith.negf %[[FIRST]]#0
// CHECK: %[[SECOND:.+]] = row.sweep 4096 -> f32
// CHECK: arith.addf %{{.+}}, %[[BAR]]
// CHECK: return %[[SECOND]], %[[FIRST]]#1
func.func @phases(%x: !row, %row: index) -> (f32, i32) {
  %max = row.sweep 4096 -> f32 {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.reduce max %value : f32
  }
  %shift = arith.negf %max : f32
  %sum = row.sweep 4096 -> f32 {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    %shifted = arith.addf %value, %shift : f32
    row.reduce add %shifted : f32
  }
  %first = row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.argmax %value : f32
  }
  return %sum, %first : f32, i32
}

// CHECK-LABEL: @long_sweeps_go_first
// CHECK: row.sweep 4096
// CHECK: row.sweep 8
func.func @long_sweeps_go_first() -> (i32, i32) {
  %short = row.sweep 8 -> i32 {
  ^bb0(%column: i32):
    row.reduce add %column : i32
  }
  %long = row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    row.reduce add %column : i32
  }
  return %short, %long : i32, i32
}

// CHECK-LABEL: @nothing_crosses_an_exit
// CHECK: row.sweep
// CHECK: row.exit_if
// CHECK: row.sweep
func.func @nothing_crosses_an_exit(%done: i1) -> (i32, i32) {
  %before = row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    row.reduce add %column : i32
  }
  row.exit_if %done
  %after = row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    row.reduce max %column : i32
  }
  return %before, %after : i32, i32
}

// A range that only saves work gives way to a merge. One that matters does not.
// CHECK-LABEL: @ranges
// CHECK-DAG: :2 = row.sweep 4096 -> i32, i32
// CHECK-DAG: :2 = row.sweep 4096 to %arg0 -> i32, i32
func.func @ranges(%end: i32) -> (i32, i32, i32, i32) {
  %all = row.sweep 4096 -> i32 {
  ^bb0(%column: i32):
    row.reduce add %column : i32
  }
  %enough = row.sweep 4096 to %end or_all -> i32 {
  ^bb0(%column: i32):
    row.reduce min %column : i32
  }
  %sum = row.sweep 4096 to %end -> i32 {
  ^bb0(%column: i32):
    row.reduce add %column : i32
  }
  %last = row.sweep 4096 to %end -> i32 {
  ^bb0(%column: i32):
    row.reduce max %column : i32
  }
  return %all, %enough, %sum, %last : i32, i32, i32, i32
}
