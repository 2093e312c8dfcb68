// A given token's log-probability and rank, beside the five most likely tokens.
func.func @gather_logprobs(%logits: tensor<?x50257xf32> {samp.name = "logits"},
                           %tokens: tensor<?xi32> {samp.name = "tokens"})
    -> (tensor<?x6xi64> {samp.name = "ids"}, tensor<?x6xf32> {samp.name = "logprobs"},
        tensor<?xi64> {samp.name = "ranks"}) {
  %ids, %logprobs, %ranks = samp.gather_logprobs %logits, %tokens k = 5
      : (tensor<?x50257xf32>, tensor<?xi32>) -> (tensor<?x6xi64>, tensor<?x6xf32>, tensor<?xi64>)
  return %ids, %logprobs, %ranks : tensor<?x6xi64>, tensor<?x6xf32>, tensor<?xi64>
}
