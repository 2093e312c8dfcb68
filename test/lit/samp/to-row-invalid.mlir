// RUN: samp-opt %s --split-input-file --verify-diagnostics --samp-partition --samp-to-row

// expected-error @+1 {{expected one function}}
module {}

// -----

func.func @composite(%x: tensor<4x9xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{must first go through samp-decompose}}
  %y = samp.logsumexp %x : (tensor<4x9xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{uses the name 'x' twice}}
func.func @names(%a: tensor<4xf32> {samp.name = "x"}, %b: tensor<4xf32> {samp.name = "x"})
    -> tensor<4xf32> {
  return %a : tensor<4xf32>
}

// -----

func.func @rows_conflict(%x: tensor<?x9xf32>) -> (tensor<4xf32>, tensor<5xf32>) {
  %sum = samp.sum %x : (tensor<?x9xf32>) -> tensor<4xf32>
  // expected-error @+1 {{expected 4 rows like the tensors that this one is used with, but got 5}}
  %max = samp.max %x : (tensor<?x9xf32>) -> tensor<5xf32>
  return %sum, %max : tensor<4xf32>, tensor<5xf32>
}

// -----

func.func @rows_unknown(%b: tensor<?xi32>) -> tensor<?x3xi32> {
  // expected-error @+1 {{no argument or result gives the rows of this 'tensor<?xi32>'}}
  %draft = samp.expand %b, %b : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %tokens = samp.reject_greedy %draft, %draft, %b, %b max_draft = 2
      : (tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x3xi32>
  return %tokens : tensor<?x3xi32>
}
