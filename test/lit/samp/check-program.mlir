// RUN: samp-opt %s --split-input-file --verify-diagnostics --samp-check-program

func.func @supported(%x: tensor<?x9xf16>) -> tensor<?xi32> {
  %two = arith.constant dense<2.0> : tensor<4xf32>
  %half = arith.constant 0.5 : f16
  %capped = math.tanh %x : tensor<?x9xf16>
  %first = samp.argmax %capped : (tensor<?x9xf16>) -> tensor<?xi32>
  return %first : tensor<?xi32>
}

// -----

// expected-error @+1 {{expected a body of one block}}
func.func private @declaration() -> tensor<4xf32>

// -----

// expected-error @+1 {{expected at least one result}}
func.func @no_result() {
  return
}

// -----

// expected-error @+1 {{expected argument 0 to be a tensor of shape [rows] or [rows, columns], but got 'f32'}}
func.func @scalar(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{expected argument 0 to be a tensor of shape [rows] or [rows, columns]}}
func.func @rank(%x: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  return %x : tensor<2x2x2xf32>
}

// -----

// expected-error @+1 {{expected result 0 to be a tensor of f32, f16, bf16, i32, i64 or i1}}
func.func @double(%x: tensor<4xf32>) -> tensor<4xf64> {
  %y = arith.extf %x : tensor<4xf32> to tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

func.func @unsupported(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'math.atan' op is not supported: programs use samp ops, and the elementwise}}
  %y = math.atan %x : tensor<4xf32>
  return %x : tensor<4xf32>
}

// -----

func.func @rounding(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{is supported only with the default rounding}}
  %y = arith.truncf %x toward_zero : tensor<4xf32> to tensor<4xf16>
  return %x : tensor<4xf32>
}

// -----

func.func @intermediate_type(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expected a scalar or tensor of f32, f16, bf16, i32, i64 or i1}}
  %y = arith.fptosi %x : tensor<4xf32> to tensor<4xi8>
  return %x : tensor<4xf32>
}

// -----

func.func @table(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{must hold one value; pass other tensors as arguments}}
  %y = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return %x : tensor<4xf32>
}
