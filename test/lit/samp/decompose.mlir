// RUN: samp-opt %s --samp-decompose | FileCheck %s \
// RUN:     --implicit-check-not=samp.log --implicit-check-not=samp.gather_logprobs

!logits = tensor<?x100xbf16>
!wide = tensor<?x100xf32>
!ids = tensor<?xi32>
!floats = tensor<?xf32>

// CHECK-LABEL: @logsumexp
// CHECK: %[[SHIFT:.+]], %[[LOG:.+]] = row.softmax_stats %arg0
// CHECK: %[[Y:.+]] = arith.addf %[[SHIFT]], %[[LOG]]
// CHECK: return %[[Y]]
func.func @logsumexp(%x: !logits) -> !floats {
  %y = samp.logsumexp %x : (!logits) -> !floats
  return %y : !floats
}

// Only the selected values are normalised.
// CHECK-LABEL: @topk_of_logprobs
// CHECK: %[[TOP:[a-z0-9_]+]], %[[INDICES:.+]] = samp.topk %arg0 k = 4
// CHECK: %[[WIDE:.+]] = arith.extf %[[TOP]]
// CHECK: %[[SHIFTED:.+]] = arith.subf %[[WIDE]], %{{.+}} : tensor<?x4xf32>
// CHECK: %[[VALUES:.+]] = arith.subf %[[SHIFTED]], %{{.+}} : tensor<?x4xf32>
// CHECK: return %[[VALUES]], %[[INDICES]]
func.func @topk_of_logprobs(%x: !logits) -> (tensor<?x4xf32>, tensor<?x4xi32>) {
  %y = samp.log_softmax %x : (!logits) -> !wide
  %top:2 = samp.topk %y k = 4 : (!wide) -> (tensor<?x4xf32>, tensor<?x4xi32>)
  return %top#0, %top#1 : tensor<?x4xf32>, tensor<?x4xi32>
}

// CHECK-LABEL: @argmax_through_a_cast
// CHECK: samp.argmax %arg0
func.func @argmax_through_a_cast(%x: !logits) -> !ids {
  %wide = arith.extf %x : !logits to !wide
  %y = samp.log_softmax %wide : (!wide) -> !wide
  %first = samp.argmax %y : (!wide) -> !ids
  return %first : !ids
}

// Narrowing makes ties, so selection must see its result.
// CHECK-LABEL: @argmax_of_rounded_values
// CHECK: %[[NARROW:.+]] = arith.truncf
// CHECK: samp.argmax %[[NARROW]]
func.func @argmax_of_rounded_values(%x: !wide) -> !ids {
  %narrow = arith.truncf %x : !wide to !logits
  %first = samp.argmax %narrow : (!logits) -> !ids
  return %first : !ids
}

// A bound from elsewhere is a log-probability, and cannot be compared with logits.
// CHECK-LABEL: @count_above_a_given_bound
// CHECK: arith.subf {{.+}} : tensor<?x100xf32>
// CHECK: %[[Y:.+]] = arith.subf {{.+}} : tensor<?x100xf32>
// CHECK: samp.count_ge %[[Y]], %arg1
func.func @count_above_a_given_bound(%x: !logits, %bound: !floats) -> !ids {
  %y = samp.log_softmax %x : (!logits) -> !wide
  %count = samp.count_ge %y, %bound : (!wide, !floats) -> !ids
  return %count : !ids
}

// CHECK-LABEL: @composition
// CHECK: samp.topk %arg0 k = 2
// CHECK: %[[CHOSEN:.+]] = samp.gather %arg0, %arg1
// CHECK: %[[RANKS:.+]] = samp.count_ge %arg0, %[[CHOSEN]]
// CHECK: return %{{.+}}, %{{.+}}, %[[RANKS]]
func.func @composition(%x: !logits, %tokens: !ids) -> (tensor<?x3xi32>, tensor<?x3xf32>, !ids) {
  %r:3 = samp.gather_logprobs %x, %tokens k = 2
      : (!logits, !ids) -> (tensor<?x3xi32>, tensor<?x3xf32>, !ids)
  return %r#0, %r#1, %r#2 : tensor<?x3xi32>, tensor<?x3xf32>, !ids
}

// CHECK-LABEL: @logprobs_of_the_drawn_token
// CHECK: %[[TOKENS:[a-z0-9_]+]], %{{.+}} = samp.sample %arg0, %arg1, %arg1 :
// CHECK: samp.gather %arg0, %[[TOKENS]]
func.func @logprobs_of_the_drawn_token(%x: !logits, %i: !ids) -> tensor<?x3xf32> {
  %r:5 = samp.sample %x, %i, %i logprobs = 2
      : (!logits, !ids, !ids) -> (!ids, tensor<?xi1>, tensor<?x3xi32>, tensor<?x3xf32>, !ids)
  return %r#3 : tensor<?x3xf32>
}

// A bound that was padded still has a logit to stand for.
// CHECK-LABEL: @count_above_a_padded_bound
// CHECK: %[[TOP:[a-z0-9_]+]], %{{.+}} = samp.topk %arg0 lengths = %arg1 k = 1
// CHECK: %[[BOUND:.+]] = arith.select %{{.+}}, %[[TOP]]
// CHECK: samp.count_ge %arg0, %[[BOUND]]
func.func @count_above_a_padded_bound(%x: !wide, %n: !ids) -> !ids {
  %y = samp.log_softmax %x : (!wide) -> !wide
  %top:2 = samp.topk %y lengths = %n k = 1 : (!wide, !ids) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  %count = samp.count_ge %y, %top#0 : (!wide, tensor<?x1xf32>) -> !ids
  return %count : !ids
}

// CHECK-LABEL: @verification_takes_the_logits
// CHECK: samp.reject_greedy %arg1, %arg0, %arg2, %arg2
func.func @verification_takes_the_logits(%x: !logits, %draft: !ids, %b: !ids) -> tensor<?x3xi32> {
  %target = samp.argmax %x : (!logits) -> !ids
  %tokens = samp.reject_greedy %draft, %target, %b, %b max_draft = 2
      : (!ids, !ids, !ids, !ids) -> tensor<?x3xi32>
  return %tokens : tensor<?x3xi32>
}
