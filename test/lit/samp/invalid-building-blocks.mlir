// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @float_sum(%x: tensor<4x9xf16>) {
  // expected-error @+1 {{expected 'y' to hold 'f32', but got 'f16'}}
  samp.sum %x : (tensor<4x9xf16>) -> tensor<4xf16>
  return
}

// -----

func.func @integer_sum(%x: tensor<4x9xi32>) {
  // expected-error @+1 {{expected 'y' to hold 'i32', but got 'i64'}}
  samp.sum %x : (tensor<4x9xi32>) -> tensor<4xi64>
  return
}

// -----

func.func @max_of_nothing(%x: tensor<4x0xf32>) {
  // expected-error @+1 {{expected 'x' to have at least 1 column, but got 0}}
  samp.max %x : (tensor<4x0xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @max_type(%x: tensor<4x9xf16>) {
  // expected-error @+1 {{expected 'y' to hold 'f16', but got 'f32'}}
  samp.max %x : (tensor<4x9xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @mean_columns(%x: tensor<4x9xf32>, %v: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 'values' to have 9 columns, but got 8}}
  samp.softmax_mean %x, %v : (tensor<4x9xf32>, tensor<4x8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @splat_type(%x: f32) {
  // expected-error @+1 {{expected 'y' to hold 'f32', but got 'f16'}}
  samp.splat %x : (f32) -> tensor<4xf16>
  return
}

// -----

func.func @per_row_rows(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 'y' to have 4 rows like 'values', but got 9}}
  samp.per_row %x : (tensor<4xf32>) -> tensor<9x4xf32>
  return
}

// -----

func.func @per_row_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'values' to have 1 column, but got 9}}
  samp.per_row %x : (tensor<4x9xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @per_column_length(%x: tensor<?xf32>) {
  // expected-error @+1 {{expected 'values' to have a static length, but got 'tensor<?xf32>'}}
  samp.per_column %x : (tensor<?xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @per_column_columns(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 'y' to have 4 columns, but got 9}}
  samp.per_column %x : (tensor<4xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @column_index_columns() {
  // expected-error @+1 {{expected a tensor with a static number of columns}}
  samp.column_index : tensor<4x?xi32>
  return
}

// -----

func.func @concat_columns(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'y' to have 18 columns, but got 9}}
  samp.concat %x, %x : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  return
}

// -----

func.func @concat_rows(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'parts' to have 8 rows like 'y', but got 4}}
  samp.concat %x, %x : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<8x18xf32>
  return
}

// -----

func.func @concat_type(%x: tensor<4x9xf32>) {
  // expected-error @+1 {{expected 'parts' to hold 'f16', but got 'f32'}}
  samp.concat %x : (tensor<4x9xf32>) -> tensor<4x9xf16>
  return
}
