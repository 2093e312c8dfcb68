!x = tensor<?x32000xf16>
!ids = tensor<?xi64>

func.func @selection(%x: !x, %lengths: tensor<?xi32>, %y: tensor<?xf16>)
    -> (tensor<?x8xi64>, tensor<?x4xf16>, tensor<?x4xi32>, !ids, !ids) {
  %values, %indices = samp.topk %x k = 8 : (!x) -> (tensor<?x8xf16>, tensor<?x8xi64>)
  %least, %where = samp.topk %x lengths = %lengths k = 4 largest = false sorted = false
      : (!x, tensor<?xi32>) -> (tensor<?x4xf16>, tensor<?x4xi32>)
  %best = samp.argmax %x : (!x) -> !ids
  %counts = samp.count_ge %x, %y : (!x, tensor<?xf16>) -> !ids
  return %indices, %least, %where, %best, %counts
      : tensor<?x8xi64>, tensor<?x4xf16>, tensor<?x4xi32>, !ids, !ids
}
