// Every token's log-probability.
func.func @log_softmax(%x: tensor<?x50257xf32> {samp.name = "x"})
    -> (tensor<?x50257xf32> {samp.name = "y"}) {
  %y = samp.log_softmax %x : (tensor<?x50257xf32>) -> tensor<?x50257xf32>
  return %y : tensor<?x50257xf32>
}
