// The top 8 of 30 * tanh(logits / 30) / temperature, with one temperature per row.
!logits = tensor<?x151936xf32>

func.func @softcap_topk(%logits: !logits {samp.name = "logits"},
                        %temperature: tensor<?xf32> {samp.name = "temperature"})
    -> (tensor<?x8xf32> {samp.name = "values"}, tensor<?x8xi64> {samp.name = "indices"}) {
  %limit = arith.constant 30.0 : f32
  %cap = samp.splat %limit : (f32) -> !logits
  %shrunk = arith.divf %logits, %cap : !logits
  %squashed = math.tanh %shrunk : !logits
  %capped = arith.mulf %squashed, %cap : !logits
  %divisor = samp.per_row %temperature : (tensor<?xf32>) -> !logits
  %scaled = arith.divf %capped, %divisor : !logits
  %values, %indices = samp.topk %scaled k = 8 : (!logits) -> (tensor<?x8xf32>, tensor<?x8xi64>)
  return %values, %indices : tensor<?x8xf32>, tensor<?x8xi64>
}
