// RUN: samp-opt %s --row-expand-sampler --cse | FileCheck %s --implicit-check-not=row.prefix

!row = memref<?x8192xf32, strided<[?, 1]>, 1>
!logits = !row.values<8192, f32>

// The first sweep counts for a large top-k. If the list does not do, another weighs for top-p.
// CHECK-LABEL: @exact
// CHECK: row.top_k 64
// CHECK: row.prefix %{{.+}} : f32 until %{{.+}} : i32 list
// CHECK: scf.if
// CHECK: row.scan
// CHECK: row.weigh
// CHECK: row.prefix %{{.+}} : f32 weighing
// CHECK: math.exp2
func.func @exact(%x: !row, %row: index, %k: i32, %p: f32, %token: i32) -> f32 {
  %logits = row.define !logits {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.entry %value : f32
  }
  %statistics:4 = row.statistics %logits : !logits top_k %k : i32 top_p %p : f32
  %kept = row.kept_prefix %statistics#0
  %all:3 = row.probabilities %kept : !logits, !row.values<64, i32>
  %y = row.at %all#0[%token] : !logits
  return %y : f32
}

// CHECK-LABEL: @min_p_needs_no_search
// CHECK: math.log
func.func @min_p_needs_no_search(%x: !row, %row: index, %m: f32, %token: i32) -> f32 {
  %logits = row.define !logits {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.entry %value : f32
  }
  %statistics:4 = row.statistics %logits : !logits min_p %m : f32
  %kept = row.kept_prefix %statistics#0
  %all:3 = row.probabilities %kept : !logits, !row.values<64, i32>
  %y = row.at %all#0[%token] : !logits
  return %y : f32
}
