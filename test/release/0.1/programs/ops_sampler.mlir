!x = tensor<?x32000xbf16>
!ints = tensor<?xi64>
!floats = tensor<?xf32>

func.func @sampler(%x: !x, %seed: !ints, %position: !ints, %t: !floats, %k: tensor<?xi32>,
                   %p: !floats, %m: !floats, %mask: tensor<?x1000xi32>)
    -> (!ints, tensor<?xi1>, tensor<?x3xf32>) {
  %tokens, %valid, %ids, %logprobs, %ranks = samp.sample %x, %seed, %position
      temperature = %t top_k = %k top_p = %p min_p = %m bitmask = %mask joint = true logprobs = 2
      : (!x, !ints, !ints, !floats, tensor<?xi32>, !floats, !floats, tensor<?x1000xi32>)
      -> (!ints, tensor<?xi1>, tensor<?x3xi64>, tensor<?x3xf32>, !ints)
  return %tokens, %valid, %logprobs : !ints, tensor<?xi1>, tensor<?x3xf32>
}
