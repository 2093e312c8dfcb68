// Gives each of three tokens its request's temperature, with 1 in place of a greedy request's 0.
func.func @expand(%x: tensor<?xf32> {samp.name = "x"},
                  %offsets: tensor<?xi32> {samp.name = "offsets"})
    -> (tensor<3xf32> {samp.name = "y"}) {
  %y = samp.expand %x, %offsets {replace_from = 0.0 : f32, replace_to = 1.0 : f32}
      : (tensor<?xf32>, tensor<?xi32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
