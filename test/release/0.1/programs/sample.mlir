// Draws each row's next token, with its own temperature, top-k and top-p.
func.func @sample(%logits: tensor<?x50257xf32> {samp.name = "logits"},
                  %seed: tensor<?xi64> {samp.name = "seed"},
                  %position: tensor<?xi64> {samp.name = "position"},
                  %temperature: tensor<?xf32> {samp.name = "temperature"},
                  %top_k: tensor<?xi32> {samp.name = "top_k"},
                  %top_p: tensor<?xf32> {samp.name = "top_p"})
    -> (tensor<?xi64> {samp.name = "tokens"}, tensor<?xi1> {samp.name = "valid"}) {
  %tokens, %valid = samp.sample %logits, %seed, %position
      temperature = %temperature top_k = %top_k top_p = %top_p
      : (tensor<?x50257xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>, tensor<?xi32>,
         tensor<?xf32>) -> (tensor<?xi64>, tensor<?xi1>)
  return %tokens, %valid : tensor<?xi64>, tensor<?xi1>
}
