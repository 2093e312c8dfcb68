// Greedy decoding: the most likely next token of each row.
func.func @argmax(%x: tensor<?x50257xf32> {samp.name = "x"})
    -> (tensor<?xi64> {samp.name = "indices"}) {
  %indices = samp.argmax %x : (tensor<?x50257xf32>) -> tensor<?xi64>
  return %indices : tensor<?xi64>
}
