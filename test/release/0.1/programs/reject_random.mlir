// Verifies drafts of up to two tokens, so that what comes out is distributed as the target's
// samples. A request with temperature 0 is verified greedily.
func.func @reject_random(%draft: tensor<?xi32> {samp.name = "draft"},
                         %logits: tensor<?x50257xf32> {samp.name = "logits"},
                         %bonus: tensor<?xi32> {samp.name = "bonus"},
                         %offsets: tensor<?xi32> {samp.name = "offsets"},
                         %seed: tensor<?xi64> {samp.name = "seed"},
                         %position: tensor<?xi64> {samp.name = "position"},
                         %temperature: tensor<?xf32> {samp.name = "temperature"})
    -> (tensor<?x3xi32> {samp.name = "tokens"}, tensor<?xi1> {samp.name = "valid"}) {
  %tokens, %valid = samp.reject_random %draft, %logits, %bonus, %offsets, %seed, %position
      temperature = %temperature max_draft = 2
      : (tensor<?xi32>, tensor<?x50257xf32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi64>,
         tensor<?xi64>, tensor<?xf32>) -> (tensor<?x3xi32>, tensor<?xi1>)
  return %tokens, %valid : tensor<?x3xi32>, tensor<?xi1>
}
