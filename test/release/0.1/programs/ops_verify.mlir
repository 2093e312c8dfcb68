!ids = tensor<?xi32>
!x = tensor<?x32000xf32>
!tree = tensor<?x16xi32>
!out = tensor<?x5xi32>

func.func @verify(%draft: !ids, %x: !x, %q: !x, %bonus: !ids, %offsets: !ids,
                  %greedy: tensor<?xi1>, %seed: !ids, %position: !ids, %t: tensor<?xf32>,
                  %drafts: !tree, %targets: !tree, %child: !tree, %sibling: !tree)
    -> (!out, !out, !out, tensor<?xf32>) {
  %chain = samp.reject_greedy %draft, %x, %bonus, %offsets is_greedy = %greedy max_draft = 4
      : (!ids, !x, !ids, !ids, tensor<?xi1>) -> !out
  %random, %valid = samp.reject_random %draft, %x, %bonus, %offsets, %seed, %position
      draft_probs = %q temperature = %t max_draft = 4
      : (!ids, !x, !ids, !ids, !ids, !ids, !x, tensor<?xf32>) -> (!out, tensor<?xi1>)
  %path, %nodes = samp.reject_tree_greedy %drafts, %targets, %child, %sibling max_draft = 4
      : (!tree, !tree, !tree, !tree) -> (!out, !out)
  %each = samp.expand %t, %offsets {replace_from = 0.0 : f32, replace_to = 1.0 : f32}
      : (tensor<?xf32>, !ids) -> tensor<?xf32>
  return %chain, %random, %path, %each : !out, !out, !out, tensor<?xf32>
}
