// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @draft_above_limit(%t: tensor<6xi32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{max_draft: expected 0 to 128, got 129}}
  samp.reject_greedy %t, %t, %b, %b max_draft = 129
      : (tensor<6xi32>, tensor<6xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x130xi32>
  return
}

// -----

func.func @absurd_draft(%t: tensor<6xi32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{max_draft: expected 0 to 128, got 9223372036854775807}}
  samp.reject_greedy %t, %t, %b, %b max_draft = 9223372036854775807
      : (tensor<6xi32>, tensor<6xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @target_rows(%t: tensor<6xi32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{target: expected 6 rows, as draft has, got 2}}
  samp.reject_greedy %t, %b, %b, %b max_draft = 3
      : (tensor<6xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @empty_logits(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<6x0xf32>) {
  // expected-error @+1 {{logits: expected at least 1 column, got 0}}
  samp.reject_greedy %t, %x, %b, %b max_draft = 3
      : (tensor<6xi32>, tensor<6x0xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @is_greedy_rows(%t: tensor<6xi32>, %b: tensor<2xi32>, %g: tensor<6xi1>) {
  // expected-error @+1 {{is_greedy: expected 2 rows, as bonus has, got 6}}
  samp.reject_greedy %t, %t, %b, %b is_greedy = %g max_draft = 3
      : (tensor<6xi32>, tensor<6xi32>, tensor<2xi32>, tensor<2xi32>, tensor<6xi1>)
      -> tensor<2x4xi32>
  return
}

// -----

func.func @bonus_columns(%t: tensor<6xi32>, %b: tensor<2xi32>, %bonus: tensor<2x2xi32>) {
  // expected-error @+1 {{bonus: expected 1 column, got 2}}
  samp.reject_greedy %t, %t, %bonus, %b max_draft = 3
      : (tensor<6xi32>, tensor<6xi32>, tensor<2x2xi32>, tensor<2xi32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @no_room_for_the_bonus(%t: tensor<6xi32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{tokens: expected 4 columns, got 3}}
  samp.reject_greedy %t, %t, %b, %b max_draft = 3
      : (tensor<6xi32>, tensor<6xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x3xi32>
  return
}

// -----

func.func @tree_depth(%n: tensor<2x8xi32>) {
  // expected-error @+1 {{max_draft: expected 0 to 128, got -1}}
  samp.reject_tree_greedy %n, %n, %n, %n max_draft = -1
      : (tensor<2x8xi32>, tensor<2x8xi32>, tensor<2x8xi32>, tensor<2x8xi32>)
      -> (tensor<2x0xi32>, tensor<2x0xi32>)
  return
}

// -----

func.func @tree_without_root(%n: tensor<2x0xi32>) {
  // expected-error @+1 {{draft: expected at least 1 column, got 0}}
  samp.reject_tree_greedy %n, %n, %n, %n max_draft = 3
      : (tensor<2x0xi32>, tensor<2x0xi32>, tensor<2x0xi32>, tensor<2x0xi32>)
      -> (tensor<2x4xi32>, tensor<2x4xi32>)
  return
}

// -----

func.func @tree_rows(%n: tensor<2x8xi32>, %links: tensor<3x8xi32>) {
  // expected-error @+1 {{first_child: expected 2 rows, as draft has, got 3}}
  samp.reject_tree_greedy %n, %n, %links, %n max_draft = 3
      : (tensor<2x8xi32>, tensor<2x8xi32>, tensor<3x8xi32>, tensor<2x8xi32>)
      -> (tensor<2x4xi32>, tensor<2x4xi32>)
  return
}

// -----

func.func @tree_links(%n: tensor<2x8xi32>, %links: tensor<2x7xi32>) {
  // expected-error @+1 {{next_sibling: expected 8 columns, as draft has, got 7}}
  samp.reject_tree_greedy %n, %n, %n, %links max_draft = 3
      : (tensor<2x8xi32>, tensor<2x8xi32>, tensor<2x8xi32>, tensor<2x7xi32>)
      -> (tensor<2x4xi32>, tensor<2x4xi32>)
  return
}

// -----

func.func @tree_nodes(%n: tensor<2x8xi32>) {
  // expected-error @+1 {{nodes: expected 4 columns, got 8}}
  samp.reject_tree_greedy %n, %n, %n, %n max_draft = 3
      : (tensor<2x8xi32>, tensor<2x8xi32>, tensor<2x8xi32>, tensor<2x8xi32>)
      -> (tensor<2x4xi32>, tensor<2x8xi32>)
  return
}

// -----

func.func @random_draft(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<6x9xf32>) {
  // expected-error @+1 {{max_draft: expected 0 to 128, got 129}}
  samp.reject_random %t, %x, %b, %b, %b, %b max_draft = 129
      : (tensor<6xi32>, tensor<6x9xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>)
      -> (tensor<2x130xi32>, tensor<2xi1>)
  return
}

// -----

func.func @seed_for_each_token(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<6x9xf32>) {
  // expected-error @+1 {{seed: expected 2 rows, as bonus has, got 6}}
  samp.reject_random %t, %x, %b, %b, %t, %b max_draft = 3
      : (tensor<6xi32>, tensor<6x9xf32>, tensor<2xi32>, tensor<2xi32>, tensor<6xi32>, tensor<2xi32>)
      -> (tensor<2x4xi32>, tensor<2xi1>)
  return
}

// -----

func.func @logits_for_each_request(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<2x9xf32>) {
  // expected-error @+1 {{logits: expected 6 rows, as draft has, got 2}}
  samp.reject_random %t, %x, %b, %b, %b, %b max_draft = 3
      : (tensor<6xi32>, tensor<2x9xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>)
      -> (tensor<2x4xi32>, tensor<2xi1>)
  return
}

// -----

func.func @another_vocabulary(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<6x9xf32>,
                              %q: tensor<6x10xf32>) {
  // expected-error @+1 {{draft_probs: expected at most 9 columns, as logits has, got 10}}
  samp.reject_random %t, %x, %b, %b, %b, %b draft_probs = %q max_draft = 3
      : (tensor<6xi32>, tensor<6x9xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<6x10xf32>)
      -> (tensor<2x4xi32>, tensor<2xi1>)
  return
}

// -----

func.func @random_tokens(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<6x9xf32>) {
  // expected-error @+1 {{tokens: expected 4 columns, got 3}}
  samp.reject_random %t, %x, %b, %b, %b, %b max_draft = 3
      : (tensor<6xi32>, tensor<6x9xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>)
      -> (tensor<2x3xi32>, tensor<2xi1>)
  return
}

// -----

func.func @expand_rows(%t: tensor<6xi32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{offsets: expected 6 rows, as x has, got 2}}
  samp.expand %t, %b : (tensor<6xi32>, tensor<2xi32>) -> tensor<9xi32>
  return
}

// -----

func.func @expand_type(%b: tensor<2xi32>) {
  // expected-error @+1 {{y: expected i32, got i64}}
  samp.expand %b, %b : (tensor<2xi32>, tensor<2xi32>) -> tensor<9xi64>
  return
}

// -----

func.func @half_a_replacement(%b: tensor<2xi32>) {
  // expected-error @+1 {{expected both replace_from and replace_to, got only replace_to}}
  samp.expand %b, %b {replace_to = 1 : i32} : (tensor<2xi32>, tensor<2xi32>) -> tensor<9xi32>
  return
}

// -----

func.func @replacement_type(%b: tensor<2xi32>) {
  // expected-error @+1 {{replace_to: expected a number of type 'i32', got 1 : i64}}
  samp.expand %b, %b {replace_from = 0 : i32, replace_to = 1 : i64}
      : (tensor<2xi32>, tensor<2xi32>) -> tensor<9xi32>
  return
}

// -----

func.func @logits_as_a_vector(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: tensor<6xf32>) {
  // expected-error @+1 {{target: expected i32 or i64, got f32}}
  samp.reject_greedy %t, %x, %b, %b max_draft = 3
      : (tensor<6xi32>, tensor<6xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @target_as_a_scalar(%t: tensor<6xi32>, %b: tensor<2xi32>, %x: i32) {
  // expected-error @+1 {{expected 'target' to be a tensor of shape [rows] or [rows, columns]}}
  samp.reject_greedy %t, %x, %b, %b max_draft = 3
      : (tensor<6xi32>, i32, tensor<2xi32>, tensor<2xi32>) -> tensor<2x4xi32>
  return
}
