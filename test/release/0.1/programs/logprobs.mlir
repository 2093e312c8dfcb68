// What an engine reports for `logprobs=20`, written as four steps that compile to one read.
// The log-softmax is never stored.
!logits = tensor<?x151936xf32>

func.func @logprobs(%logits: !logits {samp.name = "logits"},
                    %tokens: tensor<?xi32> {samp.name = "tokens"})
    -> (tensor<?xf32> {samp.name = "logprob"}, tensor<?xi64> {samp.name = "rank"},
        tensor<?x20xf32> {samp.name = "top_logprobs"}, tensor<?x20xi64> {samp.name = "top_ids"}) {
  %all = samp.log_softmax %logits : (!logits) -> !logits
  %logprob = samp.gather %all, %tokens : (!logits, tensor<?xi32>) -> tensor<?xf32>
  %rank = samp.count_ge %all, %logprob : (!logits, tensor<?xf32>) -> tensor<?xi64>
  %top_logprobs, %top_ids = samp.topk %all k = 20
      : (!logits) -> (tensor<?x20xf32>, tensor<?x20xi64>)
  return %logprob, %rank, %top_logprobs, %top_ids
      : tensor<?xf32>, tensor<?xi64>, tensor<?x20xf32>, tensor<?x20xi64>
}
