// How many logits of each row reach that row's threshold.
func.func @count_ge(%x: tensor<?x50257xf32> {samp.name = "x"}, %y: tensor<?xf32> {samp.name = "y"})
    -> (tensor<?xi64> {samp.name = "counts"}) {
  %counts = samp.count_ge %x, %y : (tensor<?x50257xf32>, tensor<?xf32>) -> tensor<?xi64>
  return %counts : tensor<?xi64>
}
