// Each row's entropy and its chosen token's log-probability, as RL training needs them.
// Both come from one sum of exponentials.
!logits = tensor<?x151936xf32>

func.func @entropy(%logits: !logits {samp.name = "logits"},
                   %tokens: tensor<?xi32> {samp.name = "tokens"})
    -> (tensor<?xf32> {samp.name = "entropy"}, tensor<?xf32> {samp.name = "logprob"}) {
  %entropy = samp.entropy %logits : (!logits) -> tensor<?xf32>
  %all = samp.log_softmax %logits : (!logits) -> !logits
  %logprob = samp.gather %all, %tokens : (!logits, tensor<?xi32>) -> tensor<?xf32>
  return %entropy, %logprob : tensor<?xf32>, tensor<?xf32>
}
