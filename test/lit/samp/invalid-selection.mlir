// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @k_above_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{k: expected 0 to the number of columns, 9, got 10}}
  samp.topk %x k = 10 : (tensor<4x9xf32>) -> (tensor<4x10xf32>, tensor<4x10xi64>)
  return
}

// -----

func.func @misspelt_attribute(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected only its own attributes, but got "largets"}}
  samp.topk %x k = 1 {largets = false} : (tensor<4x9xf32>) -> (tensor<4x1xf32>, tensor<4x1xi64>)
  return
}

// -----

func.func @k_above_limit(%x: tensor<4x9000xf32>) {
  // expected-error @+1 {{k: expected at most 4096, got 4097}}
  samp.topk %x k = 4097 : (tensor<4x9000xf32>) -> (tensor<4x4097xf32>, tensor<4x4097xi64>)
  return
}

// -----

func.func @negative_k(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{k: expected 0 to the number of columns, 9, got -1}}
  samp.topk %x k = -1 : (tensor<4x9xf32>) -> (tensor<4x1xf32>, tensor<4x1xi64>)
  return
}

// -----

func.func @values_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{values: expected 2 columns, got 3}}
  samp.topk %x k = 2 : (tensor<4x9xf32>) -> (tensor<4x3xf32>, tensor<4x2xi64>)
  return
}

// -----

func.func @indices_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{indices: expected 2 columns, got 3}}
  samp.topk %x k = 2 : (tensor<4x9xf32>) -> (tensor<4x2xf32>, tensor<4x3xi64>)
  return
}

// -----

func.func @values_type(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{values: expected f32, got f16}}
  samp.topk %x k = 2 : (tensor<4x9xf32>) -> (tensor<4x2xf16>, tensor<4x2xi64>)
  return
}

// -----

func.func @lengths_rows(%x: tensor<4x9xf32>, %n: tensor<5xi32>) {
  // expected-error @+1 {{lengths: expected 4 rows, as x has, got 5}}
  samp.topk %x lengths = %n k = 2
      : (tensor<4x9xf32>, tensor<5xi32>) -> (tensor<4x2xf32>, tensor<4x2xi64>)
  return
}

// -----

func.func @results_disagree_under_dynamic_rows(%x: tensor<?x9xf32>) {
  // expected-error @+1 {{indices: expected 4 rows, as values has, got 5}}
  samp.topk %x k = 2 : (tensor<?x9xf32>) -> (tensor<4x2xf32>, tensor<5x2xi64>)
  return
}

// -----

func.func @logits_type(%x: tensor<4x9xf64>) {
  // expected-error @+1 {{expected 'x' to be a tensor of f32, f16, bf16, i32, i64 or i1, but got 'tensor<4x9xf64>'}}
  samp.argmax %x : (tensor<4x9xf64>) -> tensor<4xi64>
  return
}

// -----

func.func @indices_type(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'indices' to be a tensor of f32, f16, bf16, i32, i64 or i1, but got 'tensor<4xi16>'}}
  samp.argmax %x : (tensor<4x9xf32>) -> tensor<4xi16>
  return
}

// -----

func.func @argmax_of_nothing(%x: tensor<4x0xf32>) {
  // expected-error @+1 {{x: expected at least 1 column, got 0}}
  samp.argmax %x : (tensor<4x0xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @argmax_rows(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{indices: expected 4 rows, as x has, got 5}}
  samp.argmax %x : (tensor<4x9xf32>) -> tensor<5xi64>
  return
}

// -----

func.func @dynamic_columns(%x: tensor<4x?xf32>) {
  // expected-error @+1 {{expected 'x' to be a tensor with a static number of columns, but got 'tensor<4x?xf32>'}}
  samp.argmax %x : (tensor<4x?xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @too_many_columns(%x: tensor<4x16777217xf32>) {
  // expected-error @+1 {{expected 'x' to be a tensor within the limit of 16777216 columns, but got 'tensor<4x16777217xf32>'}}
  samp.argmax %x : (tensor<4x16777217xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @too_many_rows(%x: tensor<2147483648x9xf32>) {
  // expected-error @+1 {{expected 'x' to be a tensor within the limit of 2147483647 rows, but got 'tensor<2147483648x9xf32>'}}
  samp.argmax %x : (tensor<2147483648x9xf32>) -> tensor<?xi64>
  return
}

// -----

func.func @bound_rows(%x: tensor<4x9xf32>, %y: tensor<5xf32>) {
  // expected-error @+1 {{y: expected 4 rows, as x has, got 5}}
  samp.count_ge %x, %y : (tensor<4x9xf32>, tensor<5xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @bound_columns(%x: tensor<4x9xf32>, %y: tensor<4x2xf32>) {
  // expected-error @+1 {{y: expected 1 column, got 2}}
  samp.count_ge %x, %y : (tensor<4x9xf32>, tensor<4x2xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @bound_type(%x: tensor<4x9xf32>, %y: tensor<4xbf16>) {
  // expected-error @+1 {{y: expected f32, the type of x, got bf16}}
  samp.count_ge %x, %y : (tensor<4x9xf32>, tensor<4xbf16>) -> tensor<4xi64>
  return
}
