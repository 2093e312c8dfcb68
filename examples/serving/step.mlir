// Printed by step.py, and run by host.cpp.
func.func @step(%arg0: tensor<?x32000xf32> {samp.name = "logits"},
    %arg1: tensor<?xi32> {samp.name = "slot"},
    %arg2: tensor<?xi64> {samp.name = "position"},
    %arg3: tensor<?x?xi32> {samp.name = "history"},
    %arg4: tensor<?xi32> {samp.name = "prompt_length"},
    %arg5: tensor<?xi32> {samp.name = "output_length"},
    %arg6: tensor<?xf32> {samp.name = "repetition"},
    %arg7: tensor<?xf32> {samp.name = "frequency"},
    %arg8: tensor<?xf32> {samp.name = "presence"},
    %arg9: tensor<?x64xi32> {samp.name = "bias_ids"},
    %arg10: tensor<?x64xf32> {samp.name = "bias"},
    %arg11: tensor<?xi32> {samp.name = "bias_count"},
    %arg12: tensor<?xf32> {samp.name = "temperature"},
    %arg13: tensor<?xi32> {samp.name = "top_k"},
    %arg14: tensor<?xf32> {samp.name = "top_p"},
    %arg15: tensor<?xi64> {samp.name = "seed"})
    -> (tensor<?xi64> {samp.name = "tokens"},
    tensor<?xi1> {samp.name = "valid"},
    tensor<?x6xi64> {samp.name = "ids"},
    tensor<?x6xf32> {samp.name = "logprobs"},
    tensor<?xi64> {samp.name = "ranks"}) {
  %0 = samp.take_rows %arg9, %arg1 : (tensor<?x64xi32>, tensor<?xi32>) -> tensor<?x64xi32>
  %1 = samp.take_rows %arg10, %arg1 : (tensor<?x64xf32>, tensor<?xi32>) -> tensor<?x64xf32>
  %2 = samp.take_rows %arg11, %arg1 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %3 = samp.add_at %arg0, %0, %1 lengths = %2 : (tensor<?x32000xf32>, tensor<?x64xi32>, tensor<?x64xf32>, tensor<?xi32>) -> tensor<?x32000xf32>
  %4 = samp.take_rows %arg3, %arg1 : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x?xi32>
  %5 = samp.take_rows %arg4, %arg1 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %6 = samp.take_rows %arg5, %arg1 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %7 = arith.addi %5, %6 : tensor<?xi32>
  %8 = samp.occurrences %4 lengths = %7 cols = 32000 : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x32000xi32>
  %c0_i32 = arith.constant 0 : i32
  %9 = samp.splat %c0_i32 : (i32) -> tensor<?x32000xi32>
  %10 = arith.cmpi sgt, %8, %9 : tensor<?x32000xi32>
  %11 = samp.occurrences %4 starts = %5 lengths = %6 cols = 32000 : (tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x32000xi32>
  %12 = samp.take_rows %arg6, %arg1 : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  %13 = samp.per_row %12 : (tensor<?xf32>) -> tensor<?x1xf32>
  %cst = arith.constant 0.000000e+00 : f32
  %14 = samp.splat %cst : (f32) -> tensor<?x32000xf32>
  %15 = arith.cmpf ogt, %3, %14 : tensor<?x32000xf32>
  %cst_0 = arith.constant 1.000000e+00 : f32
  %16 = samp.splat %cst_0 : (f32) -> tensor<?x1xf32>
  %17 = arith.divf %16, %13 : tensor<?x1xf32>
  %18 = samp.per_row %17 : (tensor<?x1xf32>) -> tensor<?x32000xf32>
  %19 = samp.per_row %12 : (tensor<?xf32>) -> tensor<?x32000xf32>
  %20 = arith.select %15, %18, %19 : tensor<?x32000xi1>, tensor<?x32000xf32>
  %21 = arith.mulf %3, %20 : tensor<?x32000xf32>
  %22 = arith.select %10, %21, %3 : tensor<?x32000xi1>, tensor<?x32000xf32>
  %23 = samp.take_rows %arg7, %arg1 : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  %24 = arith.sitofp %11 : tensor<?x32000xi32> to tensor<?x32000xf32>
  %25 = samp.per_row %23 : (tensor<?xf32>) -> tensor<?x32000xf32>
  %26 = arith.mulf %25, %24 : tensor<?x32000xf32>
  %27 = arith.subf %22, %26 : tensor<?x32000xf32>
  %28 = samp.take_rows %arg8, %arg1 : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  %29 = arith.cmpi sgt, %11, %9 : tensor<?x32000xi32>
  %30 = arith.uitofp %29 : tensor<?x32000xi1> to tensor<?x32000xf32>
  %31 = samp.per_row %28 : (tensor<?xf32>) -> tensor<?x32000xf32>
  %32 = arith.mulf %31, %30 : tensor<?x32000xf32>
  %33 = arith.subf %27, %32 : tensor<?x32000xf32>
  %34 = samp.take_rows %arg15, %arg1 : (tensor<?xi64>, tensor<?xi32>) -> tensor<?xi64>
  %35 = samp.take_rows %arg12, %arg1 : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  %36 = samp.take_rows %arg13, %arg1 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %37 = samp.take_rows %arg14, %arg1 : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  %tokens, %valid = samp.sample %33, %34, %arg2 temperature = %35 top_k = %36 top_p = %37 : (tensor<?x32000xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>, tensor<?xi32>, tensor<?xf32>) -> (tensor<?xi64>, tensor<?xi1>)
  %ids, %logprobs, %ranks = samp.gather_logprobs %arg0, %tokens k = 5 : (tensor<?x32000xf32>, tensor<?xi64>) -> (tensor<?x6xi64>, tensor<?x6xf32>, tensor<?xi64>)
  return %tokens, %valid, %ids, %logprobs, %ranks : tensor<?xi64>, tensor<?xi1>, tensor<?x6xi64>, tensor<?x6xf32>, tensor<?xi64>
}
