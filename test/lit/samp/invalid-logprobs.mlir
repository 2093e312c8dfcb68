// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @logsumexp_rows(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'y' to have 4 rows like 'x', but got 9}}
  samp.logsumexp %x : (tensor<4x9xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @logsumexp_type(%x: tensor<4x9xbf16>) {
  // expected-error @+1 {{result #0 must be 1D tensor of 32-bit float}}
  samp.logsumexp %x : (tensor<4x9xbf16>) -> tensor<4xbf16>
  return
}

// -----

func.func @log_softmax_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'y' to have 9 columns, but got 8}}
  samp.log_softmax %x : (tensor<4x9xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @gather_rows(%x: tensor<4x9xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{expected 'ids' to have 4 rows like 'x', but got 5}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<5xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @gather_rank(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'y' to have rank 1 like 'ids', but got 2}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<4xi32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @gather_columns(%x: tensor<4x9xf32>, %i: tensor<4x2xi32>) {
  // expected-error @+1 {{expected 'y' to have 2 columns, but got 3}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<4x2xi32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @gather_type(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'y' to hold 'f32', but got 'f16'}}
  samp.gather %x, %i : (tensor<4x9xf32>, tensor<4xi32>) -> tensor<4xf16>
  return
}

// -----

func.func @k_above_columns(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected k to be at most the 9 columns of 'logits', but got 10}}
  samp.gather_logprobs %x, %i k = 10
      : (tensor<4x9xf32>, tensor<4xi32>) -> (tensor<4x11xi64>, tensor<4x11xf32>, tensor<4xi64>)
  return
}

// -----

func.func @no_room_for_the_token(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'ids' to have 3 columns, but got 2}}
  samp.gather_logprobs %x, %i k = 2
      : (tensor<4x9xf32>, tensor<4xi32>) -> (tensor<4x2xi64>, tensor<4x3xf32>, tensor<4xi64>)
  return
}

// -----

func.func @logprobs_columns(%x: tensor<4x9xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 'logprobs' to have 3 columns, but got 2}}
  samp.gather_logprobs %x, %i k = 2
      : (tensor<4x9xf32>, tensor<4xi32>) -> (tensor<4x3xi64>, tensor<4x2xf32>, tensor<4xi64>)
  return
}

// -----

func.func @tokens_rows(%x: tensor<4x9xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{expected 'tokens' to have 4 rows like 'logits', but got 5}}
  samp.gather_logprobs %x, %i k = 2
      : (tensor<4x9xf32>, tensor<5xi32>) -> (tensor<4x3xi64>, tensor<4x3xf32>, tensor<4xi64>)
  return
}
