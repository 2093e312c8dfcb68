// Verifies drafts of up to two tokens. `offsets` is the running total of tokens per request.
func.func @reject_greedy(%draft: tensor<?xi32> {samp.name = "draft"},
                         %target: tensor<?xi32> {samp.name = "target"},
                         %bonus: tensor<?xi32> {samp.name = "bonus"},
                         %offsets: tensor<?xi32> {samp.name = "offsets"})
    -> (tensor<?x3xi32> {samp.name = "tokens"}) {
  %tokens = samp.reject_greedy %draft, %target, %bonus, %offsets max_draft = 2
      : (tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x3xi32>
  return %tokens : tensor<?x3xi32>
}
