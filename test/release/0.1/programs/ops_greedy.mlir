module attributes {samp.version = 1} {
  func.func @greedy(%x: tensor<?x32000xbf16> {samp.name = "logits"})
      -> (tensor<?xi32> {samp.name = "tokens"}) {
    %tokens = samp.argmax %x : (tensor<?x32000xbf16>) -> tensor<?xi32>
    return %tokens : tensor<?xi32>
  }
}
