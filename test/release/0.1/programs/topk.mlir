// The five most likely next tokens of each row of GPT-2 logits.
func.func @topk(%x: tensor<?x50257xf32> {samp.name = "x"})
    -> (tensor<?x5xf32> {samp.name = "values"}, tensor<?x5xi64> {samp.name = "indices"}) {
  %values, %indices = samp.topk %x k = 5
      : (tensor<?x50257xf32>) -> (tensor<?x5xf32>, tensor<?x5xi64>)
  return %values, %indices : tensor<?x5xf32>, tensor<?x5xi64>
}
