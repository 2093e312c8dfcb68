// Walks each request's tree of four drafts, up to two levels below its root.
!tree = tensor<?x4xi32>
!path = tensor<?x3xi32>

func.func @reject_tree_greedy(%draft: !tree {samp.name = "draft"},
                              %target: !tree {samp.name = "target"},
                              %first_child: !tree {samp.name = "first_child"},
                              %next_sibling: !tree {samp.name = "next_sibling"})
    -> (!path {samp.name = "tokens"}, !path {samp.name = "nodes"}) {
  %tokens, %nodes = samp.reject_tree_greedy %draft, %target, %first_child, %next_sibling
      max_draft = 2 : (!tree, !tree, !tree, !tree) -> (!path, !path)
  return %tokens, %nodes : !path, !path
}
