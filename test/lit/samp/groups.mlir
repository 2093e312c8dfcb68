// RUN: samp-opt %s --split-input-file --samp-decompose --samp-partition --samp-to-row | FileCheck %s

// Only a sum reads the values, so they need no columns. It adds its two entries on the spot.
// CHECK-LABEL: @samp_lanes
// CHECK: %[[BEST:.+]] = row.sweep 256 -> memref<1x16xf32, 3>
// CHECK: row.group_top_k 2 values_only of %{{.+}} size 32
// CHECK: row.sweep 8
// CHECK-COUNT-2: row.load %[[BEST]]
// CHECK-NOT: row.sweep
func.func @lanes(%x: tensor<?x256xf32>) -> tensor<?x8xf32> {
  %best:2 = samp.group_topk %x groups = 8 k = 2
      : (tensor<?x256xf32>) -> (tensor<?x16xf32>, tensor<?x16xi32>)
  %y = samp.group_sum %best#0 groups = 8 : (tensor<?x16xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----

// CHECK-LABEL: @samp_exact_bits
// CHECK: row.group_top_k 2 smallest of %{{.+}} size 32
func.func @exact_bits(%x: tensor<?x256xf32>) -> tensor<?x16xf32> {
  %best:2 = samp.group_topk %x groups = 8 k = 2 largest = false
      : (tensor<?x256xf32>) -> (tensor<?x16xf32>, tensor<?x16xi32>)
  return %best#0 : tensor<?x16xf32>
}

// -----

// CHECK-LABEL: @samp_threads
// CHECK: %[[SUMS:.+]] = row.new_buffer : memref<1x8xi32, 3>
// CHECK: row.sweep 8
// CHECK: %[[SUM:.+]] = scf.for
// CHECK: row.keep %[[SUM]] in %[[SUMS]]
func.func @threads(%x: tensor<?x160xi32>) -> tensor<?x8xi32> {
  %y = samp.group_sum %x groups = 8 : (tensor<?x160xi32>) -> tensor<?x8xi32>
  return %y : tensor<?x8xi32>
}

// -----

// What the groups need from the whole row is found once, before the loop.
// CHECK-LABEL: @samp_team
// CHECK: row.reduce max
// CHECK: scf.for
// CHECK: row.sweep 9000 from %{{[0-9]+}} to %{{[0-9]+}} -> f32
// CHECK: row.reduce add
// CHECK: row.sweep 1
// CHECK: row.keep
func.func @team(%x: tensor<?x9000xf32>) -> tensor<?x3xf32> {
  %top = samp.max %x : (tensor<?x9000xf32>) -> tensor<?xf32>
  %tops = samp.per_row %top : (tensor<?xf32>) -> tensor<?x9000xf32>
  %lower = arith.subf %x, %tops : tensor<?x9000xf32>
  %y = samp.group_sum %lower groups = 3 : (tensor<?x9000xf32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
