// Every op prints as it is written, also after a trip through the generic form.
// RUN: samp-opt %s | samp-opt | FileCheck %s
// RUN: samp-opt %s --mlir-print-op-generic | samp-opt | FileCheck %s

!logits = tensor<?x100xbf16>
!ids = tensor<?xi32>
!floats = tensor<?xf32>

// CHECK: module attributes {samp.version = 1 : i64}
module attributes {samp.version = 1} {

// CHECK-LABEL: @names(%arg0: tensor<?xi32> {samp.name = "x"}) -> (tensor<?xi32> {samp.name = "y"})
func.func @names(%x: !ids {samp.name = "x"}) -> (!ids {samp.name = "y"}) {
  return %x : !ids
}

// CHECK-LABEL: @selection
func.func @selection(%x: !logits, %lengths: !ids, %y: tensor<?x1xbf16>) {
  // CHECK-NEXT: samp.topk %arg0 k = 8 : (tensor<?x100xbf16>) -> (tensor<?x8xbf16>, tensor<?x8xi64>)
  samp.topk %x k = 8 : (!logits) -> (tensor<?x8xbf16>, tensor<?x8xi64>)
  // CHECK-NEXT: samp.topk %arg0 lengths = %arg1 k = 100 largest = false sorted = false :
  samp.topk %x lengths = %lengths k = 100 sorted = false largest = false
      : (!logits, !ids) -> (!logits, tensor<?x100xi32>)
  // CHECK-NEXT: samp.topk %arg0 k = 0 : (tensor<?x100xbf16>) -> (tensor<3x0xbf16>, tensor<3x0xi64>)
  samp.topk %x k = 0 : (!logits) -> (tensor<3x0xbf16>, tensor<3x0xi64>)
  // CHECK-NEXT: samp.argmax %arg0 : (tensor<?x100xbf16>) -> tensor<?xi32>
  samp.argmax %x : (!logits) -> !ids
  // CHECK-NEXT: samp.count_ge %arg0, %arg2 : (tensor<?x100xbf16>, tensor<?x1xbf16>) -> tensor<?xi32>
  samp.count_ge %x, %y : (!logits, tensor<?x1xbf16>) -> !ids
  return
}

// CHECK-LABEL: @at_the_limits
func.func @at_the_limits(%x: tensor<2147483647x16777216xf16>, %ids: !ids) {
  // CHECK-NEXT: samp.topk %arg0 k = 4096
  samp.topk %x k = 4096
      : (tensor<2147483647x16777216xf16>) -> (tensor<?x4096xf16>, tensor<?x4096xi32>)
  // CHECK-NEXT: samp.reject_greedy {{.*}} max_draft = 128
  samp.reject_greedy %ids, %ids, %ids, %ids max_draft = 128
      : (!ids, !ids, !ids, !ids) -> tensor<?x129xi32>
  return
}

// CHECK-LABEL: @greedy
func.func @greedy(%draft: !ids, %target: !ids, %bonus: !ids, %offsets: !ids, %x: !logits,
                  %is_greedy: tensor<?xi1>) {
  // CHECK-NEXT: samp.reject_greedy %arg0, %arg1, %arg2, %arg3 max_draft = 2 : {{.*}} -> tensor<?x3xi32>
  samp.reject_greedy %draft, %target, %bonus, %offsets max_draft = 2
      : (!ids, !ids, !ids, !ids) -> tensor<?x3xi32>
  // CHECK-NEXT: samp.reject_greedy %arg0, %arg4, %arg2, %arg3 is_greedy = %arg5 max_draft = 0 :
  samp.reject_greedy %draft, %x, %bonus, %offsets is_greedy = %is_greedy max_draft = 0
      : (!ids, !logits, !ids, !ids, tensor<?xi1>) -> tensor<?x1xi64>
  return
}

// CHECK-LABEL: @tree
func.func @tree(%draft: tensor<?x9xi32>, %target: tensor<?x9xi64>, %links: tensor<?x9xi32>) {
  // CHECK-NEXT: samp.reject_tree_greedy %arg0, %arg1, %arg2, %arg2 max_draft = 4 :
  samp.reject_tree_greedy %draft, %target, %links, %links max_draft = 4
      : (tensor<?x9xi32>, tensor<?x9xi64>, tensor<?x9xi32>, tensor<?x9xi32>)
      -> (tensor<?x5xi32>, tensor<?x5xi64>)
  return
}

// CHECK-LABEL: @random
func.func @random(%x: !logits, %i: !ids, %t: !floats, %p: !floats, %m: !floats) {
  // CHECK-NEXT: samp.reject_random %arg1, %arg0, %arg1, %arg1, %arg1, %arg1 top_p = %arg3 max_draft = 1 :
  samp.reject_random %i, %x, %i, %i, %i, %i top_p = %p max_draft = 1
      : (!ids, !logits, !ids, !ids, !ids, !ids, !floats) -> (tensor<?x2xi32>, tensor<?xi1>)
  // CHECK-NEXT: samp.reject_random {{.*}} draft_probs = %arg0 temperature = %arg2 top_k = %arg1
  // CHECK-SAME: top_p = %arg3 min_p = %arg4 max_draft = 1 joint = true :
  samp.reject_random %i, %x, %i, %i, %i, %i draft_probs = %x temperature = %t top_k = %i
      top_p = %p min_p = %m max_draft = 1 joint = true
      : (!ids, !logits, !ids, !ids, !ids, !ids, !logits, !floats, !ids, !floats, !floats)
      -> (tensor<?x2xi32>, tensor<?xi1>)
  return
}

// CHECK-LABEL: @expand
func.func @expand(%x: !floats, %offsets: !ids) {
  // CHECK-NEXT: samp.expand %arg1, %arg1 : (tensor<?xi32>, tensor<?xi32>) -> tensor<7xi32>
  samp.expand %offsets, %offsets : (!ids, !ids) -> tensor<7xi32>
  // CHECK-NEXT: samp.expand %arg0, %arg1 {replace_from = 0.0{{.*}} : f32, replace_to = 1.0{{.*}} : f32}
  samp.expand %x, %offsets {replace_from = 0.0 : f32, replace_to = 1.0 : f32}
      : (!floats, !ids) -> !floats
  return
}

// CHECK-LABEL: @logprobs
func.func @logprobs(%x: !logits, %tokens: !ids) {
  // CHECK-NEXT: samp.logsumexp %arg0 : (tensor<?x100xbf16>) -> tensor<?xf32>
  samp.logsumexp %x : (!logits) -> !floats
  // CHECK-NEXT: samp.log_softmax %arg0 : (tensor<?x100xbf16>) -> tensor<?x100xf32>
  samp.log_softmax %x : (!logits) -> tensor<?x100xf32>
  // CHECK-NEXT: samp.gather %arg0, %arg1 : (tensor<?x100xbf16>, tensor<?xi32>) -> tensor<?xbf16>
  samp.gather %x, %tokens : (!logits, !ids) -> tensor<?xbf16>
  // CHECK-NEXT: samp.gather_logprobs %arg0, %arg1 k = 2 :
  samp.gather_logprobs %x, %tokens k = 2
      : (!logits, !ids) -> (tensor<?x3xi64>, tensor<?x3xf32>, !ids)
  // CHECK-NEXT: samp.gather_logprobs %arg0, %arg1 k = 0 normalize = false :
  samp.gather_logprobs %x, %tokens k = 0 normalize = false
      : (!logits, !ids) -> (tensor<?x1xi64>, tensor<?x1xf32>, !ids)
  return
}

// CHECK-LABEL: @sample
func.func @sample(%x: !logits, %i: !ids, %t: !floats, %p: !floats, %m: !floats,
                  %mask: tensor<?x4xi32>) {
  // CHECK-NEXT: samp.sample %arg0, %arg1, %arg1 min_p = %arg4 : {{.*}} -> (tensor<?xi32>, tensor<?xi1>)
  samp.sample %x, %i, %i min_p = %m : (!logits, !ids, !ids, !floats) -> (!ids, tensor<?xi1>)
  // CHECK-NEXT: samp.sample %arg0, %arg1, %arg1 temperature = %arg2 top_k = %arg1 top_p = %arg3
  // CHECK-SAME: min_p = %arg4 bitmask = %arg5 joint = true logprobs = 2 :
  samp.sample %x, %i, %i temperature = %t top_k = %i top_p = %p min_p = %m bitmask = %mask
      logprobs = 2 joint = true
      : (!logits, !ids, !ids, !floats, !ids, !floats, !floats, tensor<?x4xi32>)
      -> (!ids, tensor<?xi1>, tensor<?x3xi32>, tensor<?x3xf32>, !ids)
  return
}

// CHECK-LABEL: @building_blocks
func.func @building_blocks(%x: !logits, %one: bf16, %y: tensor<100xbf16>) {
  // CHECK-NEXT: samp.sum %arg0 : (tensor<?x100xbf16>) -> tensor<?xf32>
  samp.sum %x : (!logits) -> !floats
  // CHECK-NEXT: samp.max %arg0 : (tensor<?x100xbf16>) -> tensor<?xbf16>
  samp.max %x : (!logits) -> tensor<?xbf16>
  // CHECK-NEXT: samp.softmax_mean %arg0, %arg0 : {{.*}} -> tensor<?xf32>
  samp.softmax_mean %x, %x : (!logits, !logits) -> !floats
  // CHECK-NEXT: samp.splat %arg1 : (bf16) -> tensor<?x100xbf16>
  samp.splat %one : (bf16) -> !logits
  // CHECK-NEXT: samp.per_row %arg2 : (tensor<100xbf16>) -> tensor<100x7xbf16>
  samp.per_row %y : (tensor<100xbf16>) -> tensor<100x7xbf16>
  // CHECK-NEXT: samp.per_column %arg2 : (tensor<100xbf16>) -> tensor<?x100xbf16>
  samp.per_column %y : (tensor<100xbf16>) -> !logits
  // CHECK-NEXT: samp.column_index : tensor<?x100xi32>
  samp.column_index : tensor<?x100xi32>
  // CHECK-NEXT: samp.concat %arg0, %arg0 : {{.*}} -> tensor<?x200xbf16>
  samp.concat %x, %x : (!logits, !logits) -> tensor<?x200xbf16>
  return
}

}
