// A mixture-of-experts router: softmax over 256 experts, the best 8, and weights that sum to 1.
!chosen = tensor<?x8xf32>

func.func @moe_router(%scores: tensor<?x256xbf16> {samp.name = "scores"})
    -> (!chosen {samp.name = "weights"}, tensor<?x8xi32> {samp.name = "experts"}) {
  %logprobs = samp.log_softmax %scores : (tensor<?x256xbf16>) -> tensor<?x256xf32>
  %best, %experts = samp.topk %logprobs k = 8 : (tensor<?x256xf32>) -> (!chosen, tensor<?x8xi32>)
  %probabilities = math.exp %best : !chosen
  %total = samp.sum %probabilities : (!chosen) -> tensor<?xf32>
  %divisor = samp.per_row %total : (tensor<?xf32>) -> !chosen
  %weights = arith.divf %probabilities, %divisor : !chosen
  return %weights, %experts : !chosen, tensor<?x8xi32>
}
