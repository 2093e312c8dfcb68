// RUN: samp-opt %s --samp-decompose=for-shards --cse --samp-split='widths=60,60 index=1' | FileCheck %s
// RUN: sampc %s --shards 60,60 --shard 1 --explain | FileCheck %s --check-prefix=EXPLAIN
// RUN: sampc %s --shards 60,60 --emit=samp | sampc - --function scores_stage1 --explain \
// RUN:   | FileCheck %s --check-prefix=STAGE
// RUN: sampc sample top_k=i32 --cols 100 --shards 60,40 --explain | FileCheck %s --check-prefix=ROWS
// RUN: not sampc %s --shard 1 2>&1 | FileCheck %s --check-prefix=ALONE

// The rank needs the token's logit, so that goes first, and all that reads the row goes second.
// CHECK-LABEL: func.func @scores_stage0(%arg0: tensor<?x60xf32>, %arg1: tensor<?xi64>)
// CHECK: samp.slice %arg0 start = 0 cols = 40
// CHECK: samp.gather
// CHECK-NOT: samp.topk
// CHECK-LABEL: func.func @scores_stage1(
// CHECK-SAME: tensor<?x1xi32> {samp.name = "state_of_shard1"}) -> (tensor<?x8xi32>
// CHECK: samp.topk
// CHECK: samp.count_ge
// CHECK-LABEL: func.func @scores_stage2(
// CHECK-NOT: samp.slice %arg0

// EXPLAIN: shard 1 of 2: 40 of 100 columns, 160 bytes a row
// EXPLAIN-NEXT: exchange 1: an all-gather of 4 bytes a row from each shard
// EXPLAIN-NEXT: exchange 2: an all-gather of 32 bytes a row from each shard
// STAGE: scores_stage1: 1 launch, 1 read of arg0
// ROWS: sample needs whole rows
// ROWS-NEXT: exchange 1: an all-to-all
// ALONE: need --shards
func.func @scores(%x: tensor<?x100xf32>, %tokens: tensor<?xi64>)
    -> (tensor<?x3xi64>, tensor<?x3xf32>, tensor<?xi64>) {
  %r:3 = samp.gather_logprobs %x, %tokens k = 2
      : (tensor<?x100xf32>, tensor<?xi64>) -> (tensor<?x3xi64>, tensor<?x3xf32>, tensor<?xi64>)
  return %r#0, %r#1, %r#2 : tensor<?x3xi64>, tensor<?x3xf32>, tensor<?xi64>
}
