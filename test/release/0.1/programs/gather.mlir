// The logits of two given tokens in each row.
func.func @gather(%x: tensor<?x50257xf32> {samp.name = "x"},
                  %ids: tensor<?x2xi32> {samp.name = "ids"})
    -> (tensor<?x2xf32> {samp.name = "y"}) {
  %y = samp.gather %x, %ids : (tensor<?x50257xf32>, tensor<?x2xi32>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
