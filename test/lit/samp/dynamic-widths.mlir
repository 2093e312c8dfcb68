// RUN: samp-opt %s --split-input-file --verify-diagnostics --samp-check-program --samp-partition

// expected-error @+1 {{expected result 0 to be a tensor with a static number of columns, but got 'tensor<?x?xi32>'; only the ids of occurrences and the x of topk may have a dynamic width}}
func.func @returned(%table: tensor<?x?xi32>, %slot: tensor<?xi32>) -> tensor<?x?xi32> {
  %y = samp.take_rows %table, %slot : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x?xi32>
  return %y : tensor<?x?xi32>
}

// -----

func.func @computed(%ids: tensor<?x?xi32>) -> tensor<?x8xi32> {
  // expected-error @+1 {{'arith.addi' op expected a scalar or tensor with a static number of columns}}
  %twice = arith.addi %ids, %ids : tensor<?x?xi32>
  %y = samp.occurrences %twice cols = 8 : (tensor<?x?xi32>) -> tensor<?x8xi32>
  return %y : tensor<?x8xi32>
}

// -----

func.func @cast(%ids: tensor<?x?xi32>) -> tensor<?xi64> {
  // expected-error @+1 {{with a static number of columns}}
  %y = arith.extsi %ids : tensor<?x?xi32> to tensor<?x?xi64>
  %zero = arith.constant 0 : i64
  %zeros = samp.splat %zero : (i64) -> tensor<?xi64>
  return %zeros : tensor<?xi64>
}

// -----

func.func @edits(%x: tensor<?x8xf32>, %ids: tensor<?x?xi32>, %values: tensor<?x?xf32>) {
  // expected-error @+1 {{expected 'ids' to be a tensor with a static number of columns}}
  samp.add_at %x, %ids, %values
      : (tensor<?x8xf32>, tensor<?x?xi32>, tensor<?x?xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @made_static(%table: tensor<?x?xi32>, %slot: tensor<?xi32>) {
  // expected-error @+1 {{y: expected a dynamic number of columns, got 8}}
  samp.take_rows %table, %slot : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x8xi32>
  return
}

// -----

func.func @made_dynamic(%list: tensor<8xi32>) {
  // expected-error @+1 {{y: expected 8 columns, got a dynamic number}}
  samp.per_column %list : (tensor<8xi32>) -> tensor<?x?xi32>
  return
}

// -----

func.func @computed_list(%list: tensor<?xi32>) -> tensor<?x8xi32> {
  %twice = arith.addi %list, %list : tensor<?xi32>
  // expected-error @+1 {{expected an argument of the function; only the ids of occurrences}}
  %ids = samp.per_column %twice : (tensor<?xi32>) -> tensor<?x?xi32>
  %y = samp.occurrences %ids cols = 8 : (tensor<?x?xi32>) -> tensor<?x8xi32>
  return %y : tensor<?x8xi32>
}

// -----

func.func @long_list(%list: tensor<?xi32>) -> tensor<1048577x8xi32> {
  // expected-error @+1 {{expected at most 1048576 values, but got 1048577}}
  %ids = samp.per_column %list : (tensor<?xi32>) -> tensor<?x?xi32>
  %y = samp.occurrences %ids starts = %list cols = 8
      : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<1048577x8xi32>
  return %y : tensor<1048577x8xi32>
}
