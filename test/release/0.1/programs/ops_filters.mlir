!ids = tensor<?xi32>
!floats = tensor<?xf32>
!x = tensor<?x300xf16>

func.func @filters(%draft: !ids, %x: !x, %bonus: tensor<?x1xi64>, %offsets: !ids, %seed: !ids,
                   %k: !ids, %p: !floats, %m: !floats, %y: tensor<?x1xf16>)
    -> (tensor<?x3xi64>, tensor<?x3xf32>, !ids, tensor<2xi32>) {
  %tokens, %valid = samp.reject_random %draft, %x, %bonus, %offsets, %seed, %seed
      top_k = %k top_p = %p min_p = %m max_draft = 2 joint = true
      : (!ids, !x, tensor<?x1xi64>, !ids, !ids, !ids, !ids, !floats, !floats)
      -> (tensor<?x3xi64>, tensor<?xi1>)
  %ids, %logprobs, %ranks = samp.gather_logprobs %x, %draft k = 2 normalize = false
      : (!x, !ids) -> (tensor<?x3xi32>, tensor<?x3xf32>, !ids)
  %counts = samp.count_ge %x, %y : (!x, tensor<?x1xf16>) -> !ids
  %each = samp.expand %k, %offsets : (!ids, !ids) -> tensor<2xi32>
  return %tokens, %logprobs, %counts, %each
      : tensor<?x3xi64>, tensor<?x3xf32>, !ids, tensor<2xi32>
}
