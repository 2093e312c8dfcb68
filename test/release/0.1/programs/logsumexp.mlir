// The logarithm of each row's softmax denominator.
func.func @logsumexp(%x: tensor<?x50257xf32> {samp.name = "x"})
    -> (tensor<?xf32> {samp.name = "y"}) {
  %y = samp.logsumexp %x : (tensor<?x50257xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
