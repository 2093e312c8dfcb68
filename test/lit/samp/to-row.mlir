// RUN: samp-opt %s --split-input-file --samp-partition --samp-to-row | FileCheck %s
// RUN: samp-opt %s --split-input-file --samp-partition=fuse=false --samp-to-row \
// RUN:     | FileCheck %s --check-prefix=APART

// Each op has a sweep, into which its producers are inlined.
// CHECK-LABEL: func.func @samp_inlined
// CHECK: row.sweep 100 -> i32
// CHECK-NEXT: ^bb0(%[[COLUMN:.+]]: i32)
// CHECK-NEXT: %[[X:.+]] = row.load %arg0[%{{.+}}, %[[COLUMN]]]
// CHECK-NEXT: %[[Y:.+]] = math.tanh %[[X]] : f32
// CHECK-NEXT: row.argmax %[[Y]]
// CHECK-NOT: func.func
// CHECK: row.sweep 100 -> f32
// CHECK: math.tanh
// CHECK-NEXT: row.reduce add

// APART-LABEL: func.func @samp_inlined{{.*}} "fusion is off"
// APART: math.tanh
// APART-NEXT: row.store
// APART: func.func
// APART-NOT: math.tanh
// APART: row.argmax
// APART: func.func
// APART-NOT: math.tanh
// APART: row.reduce add
func.func @inlined(%x: tensor<?x100xf32>) -> (tensor<?xi32>, tensor<?xf32>) {
  %y = math.tanh %x : tensor<?x100xf32>
  %first = samp.argmax %y : (tensor<?x100xf32>) -> tensor<?xi32>
  %sum = samp.sum %y : (tensor<?x100xf32>) -> tensor<?xf32>
  return %first, %sum : tensor<?xi32>, tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @samp_across_rows{{.*}} "per_column needs the results of all rows"
// CHECK: row.reduce add
// CHECK: func.func {{.*}} "needs the results of an earlier launch"
func.func @across_rows(%x: tensor<8x100xf32>) -> tensor<3x8xf32> {
  %sum = samp.sum %x : (tensor<8x100xf32>) -> tensor<8xf32>
  %y = samp.per_column %sum : (tensor<8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// -----

// Lanes take drafts under a mask, and a reduction finds the first mismatch.
// CHECK-LABEL: func.func @samp_greedy
// CHECK-NOT: scf.
// CHECK: row.sweep 4 -> i32
// CHECK: row.load {{.*}} if
// CHECK: row.reduce min
// CHECK-NOT: scf.
// CHECK: row.sweep 5 {
// CHECK: row.store
func.func @greedy(%draft: tensor<?xi32>, %target: tensor<?xi32>, %b: tensor<?xi32>)
    -> tensor<?x5xi32> {
  %tokens = samp.reject_greedy %draft, %target, %b, %b max_draft = 4
      : (tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x5xi32>
  return %tokens : tensor<?x5xi32>
}

// -----

// CHECK-LABEL: func.func @samp_expand
// CHECK: row.fill
func.func @expand(%x: tensor<?xf32>, %offsets: tensor<?xi32>) -> tensor<?xf32> {
  %y = samp.expand %x, %offsets : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// A prologue becomes part of the row that the sampler reads.
// CHECK-LABEL: func.func @samp_draw
// CHECK: row.define
// CHECK: math.tanh
// CHECK-NEXT: row.entry
// CHECK-NOT: func.func
// CHECK: row.draw
func.func @draw(%x: tensor<?x4096xf32>, %i: tensor<?xi64>) -> tensor<?xi64> {
  %y = math.tanh %x : tensor<?x4096xf32>
  %tokens, %valid = samp.sample %y, %i, %i
      : (tensor<?x4096xf32>, tensor<?xi64>, tensor<?xi64>) -> (tensor<?xi64>, tensor<?xi1>)
  return %tokens : tensor<?xi64>
}
