// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @no_tokens(%x: tensor<4x0xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{logits: expected at least 1 column, got 0}}
  samp.sample %x, %i, %i
      : (tensor<4x0xf32>, tensor<4xi32>, tensor<4xi32>) -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @parameter_rows(%x: tensor<4x9xf32>, %i: tensor<4xi32>, %p: tensor<1xf32>) {
  // expected-error @+1 {{top_p: expected 4 rows, as logits has, got 1}}
  samp.sample %x, %i, %i top_p = %p
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>, tensor<1xf32>)
      -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @bitmask_rounds_up(%x: tensor<4x33xf32>, %i: tensor<4xi32>, %mask: tensor<4x1xi32>) {
  // expected-error @+1 {{bitmask: expected 2 columns, a bit for each column of logits, got 1}}
  samp.sample %x, %i, %i bitmask = %mask
      : (tensor<4x33xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4x1xi32>)
      -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @missing_results(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 5 results with logprobs, got 2}}
  samp.sample %x, %i, %i logprobs = 1
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>) -> (tensor<4xi64>, tensor<4xi1>)
  return
}

// -----

func.func @extra_result(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 2 results without logprobs, got 3}}
  samp.sample %x, %i, %i
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4xi64>)
  return
}

// -----

func.func @logprobs_above_columns(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{logprobs: expected 0 to the number of columns, 9, got 10}}
  samp.sample %x, %i, %i logprobs = 10
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4x11xi64>, tensor<4x11xf32>, tensor<4xi64>)
  return
}

// -----

func.func @results_swapped(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{ids: expected i32 or i64, got f32}}
  samp.sample %x, %i, %i logprobs = 1
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4xi64>)
  return
}

// -----

func.func @logprobs_type(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{logprobs: expected f32, got f16}}
  samp.sample %x, %i, %i logprobs = 1
      : (tensor<4x9xf32>, tensor<4xi32>, tensor<4xi32>)
      -> (tensor<4xi64>, tensor<4xi1>, tensor<4x2xi64>, tensor<4x2xf16>, tensor<4xi64>)
  return
}
