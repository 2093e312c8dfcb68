// RUN: samp-opt %s --samp-decompose --cse --samp-rewrite --cse | FileCheck %s

!x = tensor<?x8192xf32>
!mask = tensor<?x8192xi1>
!each = tensor<?xf32>
!ids = tensor<?xi32>

// CHECK-LABEL: @draw_near_the_best
// CHECK: %[[WRITTEN:.+]], %{{.+}} = samp.sample
// CHECK: samp.topk %arg0 k = 64
// CHECK: %[[GUESS:.+]], %{{.+}} = row.listed_sample({{.+}}) {{.*}}width = 8192
// CHECK: arith.select %{{.+}}, %[[WRITTEN]], %[[GUESS]] {row.fallback}
func.func @draw_near_the_best(%x: !x, %gap: !each, %seed: !ids) -> !ids {
  %best = samp.max %x : (!x) -> !each
  %least = arith.subf %best, %gap : !each
  %bound = samp.per_row %least : (!each) -> !x
  %dropped = arith.cmpf olt, %x, %bound : !x
  %minus = arith.constant 0xFF800000 : f32
  %filler = samp.splat %minus : (f32) -> !x
  %masked = arith.select %dropped, %filler, %x : !mask, !x
  %tokens, %valid = samp.sample %masked, %seed, %seed : (!x, !ids, !ids) -> (!ids, tensor<?xi1>)
  return %tokens : !ids
}

// The list has room for ties with the 100th entry.
// CHECK-LABEL: @log_sum_of_the_best
// CHECK: samp.topk %arg0 k = 128
// CHECK: row.softmax_stats %{{.+}} : (tensor<?x128xf32>)
func.func @log_sum_of_the_best(%x: !x) -> !each {
  %best, %columns = samp.topk %x k = 100 : (!x) -> (tensor<?x100xf32>, tensor<?x100xi32>)
  %last = samp.slice %best start = 99 cols = 1 : (tensor<?x100xf32>) -> tensor<?x1xf32>
  %bound = samp.per_row %last : (tensor<?x1xf32>) -> !x
  %kept = arith.cmpf oge, %x, %bound : !x
  %minus = arith.constant 0xFF800000 : f32
  %filler = samp.splat %minus : (f32) -> !x
  %masked = arith.select %kept, %x, %filler : !mask, !x
  %sum = samp.logsumexp %masked : (!x) -> !each
  return %sum : !each
}

// CHECK-LABEL: @a_mask_of_the_best_leaves_the_tail
// CHECK-NOT: row.fallback
// CHECK: return
func.func @a_mask_of_the_best_leaves_the_tail(%x: !x) -> !each {
  %best = samp.max %x : (!x) -> !each
  %bound = samp.per_row %best : (!each) -> !x
  %kept = arith.cmpf olt, %x, %bound : !x
  %minus = arith.constant 0xFF800000 : f32
  %filler = samp.splat %minus : (f32) -> !x
  %masked = arith.select %kept, %x, %filler : !mask, !x
  %sum = samp.logsumexp %masked : (!x) -> !each
  return %sum : !each
}

// A cut by mass gets a long list, which comes in column order by itself.
// CHECK-LABEL: @count_of_the_likely
// CHECK: samp.topk %arg0 k = 1024 sorted = false
// CHECK: samp.sum %{{.+}} : (tensor<?x1024xf32>)
func.func @count_of_the_likely(%x: !x, %least: !each) -> !each {
  %logp = samp.log_softmax %x : (!x) -> !x
  %bound = samp.per_row %least : (!each) -> !x
  %kept = arith.cmpf oge, %logp, %bound : !x
  %ones = arith.uitofp %kept : !mask to !x
  %count = samp.sum %ones : (!x) -> !each
  return %count : !each
}

// CHECK-LABEL: @a_late_mean_is_a_sum
// CHECK-NOT: samp.softmax_mean
// CHECK: samp.sum
func.func @a_late_mean_is_a_sum(%x: !x) -> !each {
  %logp = samp.log_softmax %x : (!x) -> !x
  %values = math.tanh %logp : !x
  %mean = samp.softmax_mean %x, %values : (!x, !x) -> !each
  return %mean : !each
}
