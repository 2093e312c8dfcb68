// A token's log-probability and rank, and the best two of its row.
!logits = tensor<?x32000xf32>

func.func @scores(%logits: !logits {samp.name = "logits"}, %tokens: tensor<?xi32> {samp.name = "tokens"})
    -> (tensor<?x3xi32> {samp.name = "ids"}, tensor<?x3xf32> {samp.name = "logprobs"},
        tensor<?xi32> {samp.name = "ranks"}) {
  %ids, %logprobs, %ranks = samp.gather_logprobs %logits, %tokens k = 2
      : (!logits, tensor<?xi32>) -> (tensor<?x3xi32>, tensor<?x3xf32>, tensor<?xi32>)
  return %ids, %logprobs, %ranks : tensor<?x3xi32>, tensor<?x3xf32>, tensor<?xi32>
}
