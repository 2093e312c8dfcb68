// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @float_sum(%x: tensor<4x9xf16>) {
  // expected-error @+1 {{y: expected f32, got f16}}
  samp.sum %x : (tensor<4x9xf16>) -> tensor<4xf16>
  return
}

// -----

func.func @integer_sum(%x: tensor<4x9xi32>) {
  // expected-error @+1 {{y: expected i32, got i64}}
  samp.sum %x : (tensor<4x9xi32>) -> tensor<4xi64>
  return
}

// -----

func.func @max_of_nothing(%x: tensor<4x0xf32>) {
  // expected-error @+1 {{x: expected at least 1 column, got 0}}
  samp.max %x : (tensor<4x0xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @max_type(%x: tensor<4x9xf16>) {
  // expected-error @+1 {{y: expected f16, got f32}}
  samp.max %x : (tensor<4x9xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @mean_columns(%x: tensor<4x9xf32>, %v: tensor<4x8xf32>) {
  // expected-error @+1 {{values: expected 9 columns, as x has, got 8}}
  samp.softmax_mean %x, %v : (tensor<4x9xf32>, tensor<4x8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @splat_type(%x: f32) {
  // expected-error @+1 {{y: expected f32, got f16}}
  samp.splat %x : (f32) -> tensor<4xf16>
  return
}

// -----

func.func @per_row_rows(%x: tensor<4xf32>) {
  // expected-error @+1 {{y: expected 4 rows, as values has, got 9}}
  samp.per_row %x : (tensor<4xf32>) -> tensor<9x4xf32>
  return
}

// -----

func.func @per_row_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{values: expected columns that divide the 12 of y, got 9}}
  samp.per_row %x : (tensor<4x9xf32>) -> tensor<4x12xf32>
  return
}

// -----

func.func @per_column_length(%x: tensor<?xf32>) {
  // expected-error @+1 {{values: expected a static length, got 'tensor<?xf32>'}}
  samp.per_column %x : (tensor<?xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @per_column_columns(%x: tensor<4xf32>) {
  // expected-error @+1 {{y: expected 4 columns, got 9}}
  samp.per_column %x : (tensor<4xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @column_index_columns() {
  // expected-error @+1 {{expected 'y' to be a tensor with a static number of columns, but got 'tensor<4x?xi32>'}}
  samp.column_index : tensor<4x?xi32>
  return
}

// -----

func.func @concat_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{y: expected 18 columns, got 9}}
  samp.concat %x, %x : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @concat_rows(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{y: expected 4 rows, as parts has, got 8}}
  samp.concat %x, %x : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<8x18xf32>
  return
}

// -----

func.func @concat_type(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{y: expected f32, got f16}}
  samp.concat %x : (tensor<4x9xf32>) -> tensor<4x9xf16>
  return
}

// -----

func.func @concat_types(%x: tensor<4x9xf32>, %y: tensor<4x9xf16>) {
  // expected-error @+1 {{parts: expected f32, the type of the first, got f16}}
  samp.concat %x, %y : (tensor<4x9xf32>, tensor<4x9xf16>) -> tensor<4x18xf32>
  return
}

// -----

func.func @concat_vector(%x: tensor<4x9xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{parts: expected rank 2, got rank 1}}
  samp.concat %x, %y : (tensor<4x9xf32>, tensor<4xf32>) -> tensor<4x10xf32>
  return
}

// -----

func.func @splat_tensor(%x: tensor<4xf32>) {
  // expected-error @+1 {{value: expected a scalar of f32, f16, bf16, i32, i64 or i1, got 'tensor<4xf32>'}}
  samp.splat %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @column_index_vector() {
  // expected-error @+1 {{y: expected rank 2, got rank 1}}
  samp.column_index : tensor<4xi32>
  return
}

// -----

func.func @slice_start(%x: tensor<4x12xf32>) {
  // expected-error @+1 {{start: expected 0 to the number of columns, 12, got 13}}
  samp.slice %x start = 13 cols = 0 : (tensor<4x12xf32>) -> tensor<4x0xf32>
  return
}

// -----

func.func @slice_end(%x: tensor<4x12xf32>) {
  // expected-error @+1 {{cols: expected 0 to the number of columns from start on, 4, got 5}}
  samp.slice %x start = 8 cols = 5 : (tensor<4x12xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @unequal_groups(%x: tensor<4x12xf32>) {
  // expected-error @+1 {{groups: expected a divisor of the number of columns, 12, got 5}}
  samp.group_sum %x groups = 5 : (tensor<4x12xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @no_groups(%x: tensor<4x12xf32>) {
  // expected-error @+1 {{groups: expected a divisor of the number of columns, 12, got 0}}
  samp.group_topk %x groups = 0 k = 1 : (tensor<4x12xf32>) -> (tensor<4x0xf32>, tensor<4x0xi32>)
  return
}

// -----

func.func @k_above_group(%x: tensor<4x12xf32>) {
  // expected-error @+1 {{k: expected 0 to the number of columns of a group, 4, got 5}}
  samp.group_topk %x groups = 3 k = 5 : (tensor<4x12xf32>) -> (tensor<4x15xf32>, tensor<4x15xi32>)
  return
}

// -----

func.func @group_topk_columns(%x: tensor<4x12xf32>) {
  // expected-error @+1 {{values: expected 6 columns, got 2}}
  samp.group_topk %x groups = 3 k = 2 : (tensor<4x12xf32>) -> (tensor<4x2xf32>, tensor<4x6xi32>)
  return
}
