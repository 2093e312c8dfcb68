// Each row's entropy and its chosen token's log-probability, as RL training needs them.
// The entropy is logsumexp(x) - sum(softmax(x) * x), which takes one pass.
!logits = tensor<?x151936xf32>

func.func @entropy(%logits: !logits {samp.name = "logits"},
                   %tokens: tensor<?xi32> {samp.name = "tokens"})
    -> (tensor<?xf32> {samp.name = "entropy"}, tensor<?xf32> {samp.name = "logprob"}) {
  %log_sum = samp.logsumexp %logits : (!logits) -> tensor<?xf32>
  %mean = samp.softmax_mean %logits, %logits : (!logits, !logits) -> tensor<?xf32>
  %entropy = arith.subf %log_sum, %mean : tensor<?xf32>
  %all = samp.log_softmax %logits : (!logits) -> !logits
  %logprob = samp.gather %all, %tokens : (!logits, tensor<?xi32>) -> tensor<?xf32>
  return %entropy, %logprob : tensor<?xf32>, tensor<?xf32>
}
