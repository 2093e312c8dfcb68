// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @logsumexp_rows(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{y: expected 4 rows, as x has, got 9}}
  samp.logsumexp %x : (tensor<4x9xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @logsumexp_type(%x: tensor<4x9xbf16>) {
  // expected-error @+1 {{y: expected f32, got bf16}}
  samp.logsumexp %x : (tensor<4x9xbf16>) -> tensor<4xbf16>
  return
}

// -----

func.func @log_softmax_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{y: expected 9 columns, got 8}}
  samp.log_softmax %x : (tensor<4x9xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @gather_rows(%x: tensor<4x9xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{ids: expected 4 rows, as x has, got 5}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<5xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @gather_rank(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{y: expected rank 1, got rank 2}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<4xi32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @gather_columns(%x: tensor<4x9xf32>, %i: tensor<4x2xi32>) {
  // expected-error @+1 {{y: expected 2 columns, got 3}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<4x2xi32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @gather_type(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{y: expected f32, got f16}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<4xi32>) -> tensor<4xf16>
  return
}

// -----

func.func @k_above_columns(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{k: expected 0 to the number of columns, 9, got 10}}
  samp.gather_logprobs %x, %i k = 10
      : (tensor<4x9xf32>, tensor<4xi32>) -> (tensor<4x11xi64>, tensor<4x11xf32>, tensor<4xi64>)
  return
}

// -----

func.func @no_room_for_the_token(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{ids: expected 3 columns, got 2}}
  samp.gather_logprobs %x, %i k = 2
      : (tensor<4x9xf32>, tensor<4xi32>) -> (tensor<4x2xi64>, tensor<4x3xf32>, tensor<4xi64>)
  return
}

// -----

func.func @logprobs_columns(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{logprobs: expected 3 columns, got 2}}
  samp.gather_logprobs %x, %i k = 2
      : (tensor<4x9xf32>, tensor<4xi32>) -> (tensor<4x3xi64>, tensor<4x2xf32>, tensor<4xi64>)
  return
}

// -----

func.func @tokens_rows(%x: tensor<4x9xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{tokens: expected 4 rows, as logits has, got 5}}
  samp.gather_logprobs %x, %i k = 2
      : (tensor<4x9xf32>, tensor<5xi32>) -> (tensor<4x3xi64>, tensor<4x3xf32>, tensor<4xi64>)
  return
}
