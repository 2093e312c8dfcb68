// RUN: samp-opt %s --row-expand-sampler --cse | FileCheck %s --implicit-check-not=row.prefix

!row = memref<?x8192xf32, strided<[?, 1]>, 1>
!logits = !row.values<8192, f32>

// The list is tried first. Otherwise one search counts entries, and one weighs them.
// CHECK-LABEL: @exact
// CHECK: row.top_k 64
// CHECK: scf.if
// CHECK: row.scan
// CHECK: row.prefix %{{.+}} : f32 until %{{.+}} : i32
// CHECK: row.prefix %{{.+}} : f32 weighing
// CHECK: math.exp2
func.func @exact(%x: !row, %row: index, %k: i32, %p: f32, %token: i32) -> f32 {
  %logits = row.define !logits {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.entry %value : f32
  }
  %statistics:4 = row.statistics %logits : !logits listed
  %kept = row.kept_prefix %statistics#0 top_k %k : i32 top_p %p : f32
  %all = row.probabilities %kept : !logits
  %y = row.at %all[%token] : !logits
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
  %statistics:4 = row.statistics %logits : !logits listed
  %kept = row.kept_prefix %statistics#0 min_p %m : f32
  %all = row.probabilities %kept : !logits
  %y = row.at %all[%token] : !logits
  return %y : f32
}
