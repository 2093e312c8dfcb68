// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @no_tokens(%x: tensor<4x0xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'logits' to have at least 1 column, but got 0}}
  samp.sample %x, %i, %i
      : (tensor<4x0xf32>, tensor<4xi32>, tensor<4xi32>) -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @parameter_rows(%x: tensor<4x9xf32>, %i: tensor<4xi32>, %p: tensor<1xf32>) {
  // expected-error @+1 {{expected 'top_p' to have 4 rows like 'logits', but got 1}}
  samp.sample %x, %i, %i top_p = %p
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>, tensor<1xf32>)
      -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @bitmask_rounds_up(%x: tensor<4x33xf32>, %i: tensor<4xi32>, %mask: tensor<4x1xi32>) {
  // expected-error @+1 {{expected 'bitmask' to have 2 columns, but got 1}}
  samp.sample %x, %i, %i bitmask = %mask
      : (tensor<4x33xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4x1xi32>)
      -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @missing_results(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 5 results with logprobs, but got 2}}
  samp.sample %x, %i, %i logprobs = 1
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>) -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @extra_result(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 2 results without logprobs, but got 3}}
  samp.sample %x, %i, %i
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4xi64>)
  return
}

// -----

func.func @logprobs_above_columns(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected k to be at most the 9 columns of 'logits', but got 10}}
  samp.sample %x, %i, %i logprobs = 10
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4x11xi64>, tensor<4x11xf32>, tensor<4xi64>)
  return
}

// -----

func.func @results_swapped(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'ids' and 'logprobs' to be matrices and 'ids' and 'ranks' to hold i32 or i64}}
  samp.sample %x, %i, %i logprobs = 1
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4xi64>)
  return
}

// -----

func.func @logprobs_type(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'logprobs' to hold 'f32', but got 'f16'}}
  samp.sample %x, %i, %i logprobs = 1
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4x2xi64>, tensor<4x2xf16>, tensor<4xi64>)
  return
}
