!x = tensor<?x256xf32>
!each = tensor<?xf32>

func.func @blocks(%x: !x, %bias: tensor<256xf32>)
    -> (!each, !each, tensor<?x512xf32>, tensor<?x256xi32>) {
  %top = samp.max %x : (!x) -> !each
  %tops = samp.per_row %top : (!each) -> !x
  %biases = samp.per_column %bias : (tensor<256xf32>) -> !x
  %half = arith.constant 0.5 : f32
  %halves = samp.splat %half : (f32) -> !x
  %scaled = arith.mulf %x, %halves : !x
  %total = samp.sum %scaled : (!x) -> !each
  %mean = samp.softmax_mean %x, %biases : (!x, !x) -> !each
  %both = samp.concat %x, %tops : (!x, !x) -> tensor<?x512xf32>
  %columns = samp.column_index : tensor<?x256xi32>
  return %total, %mean, %both, %columns : !each, !each, tensor<?x512xf32>, tensor<?x256xi32>
}
