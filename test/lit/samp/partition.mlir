// RUN: samp-opt %s --samp-partition | FileCheck %s --implicit-check-not=row.launch

!x = tensor<?x128256xf32>
!values = tensor<?x4096xf32>
!ids = tensor<?x4096xi32>
!each = tensor<?xi32>

// Two large selections need a launch each. The small one takes the room that the first leaves.
// CHECK-LABEL: @packs
// CHECK: %[[A:[a-z0-9_]+]], %[[B:.+]] = samp.topk %arg0
// CHECK: %{{.+}}, %[[C:.+]] = samp.topk %arg1
// CHECK: %[[D:.+]] = samp.argmax
// CHECK: row.launch writes %[[A]], %[[D]], %[[B]] :
// CHECK: row.launch writes %[[C]] because "one kernel has too little shared memory
func.func @packs(%x: !x, %y: !x) -> (!values, !ids, !each, !ids) {
  %a:2 = samp.topk %x k = 4096 : (!x) -> (!values, !ids)
  %b:2 = samp.topk %y k = 4096 : (!x) -> (!values, !ids)
  %sum = arith.addf %x, %y : !x
  %c = samp.argmax %sum : (!x) -> !each
  return %a#0, %b#1, %c, %a#1 : !values, !ids, !each, !ids
}

// CHECK-LABEL: @chain
// CHECK: %[[FIRST:[a-z0-9_]+]], %{{.+}} = samp.topk %arg0
// CHECK: %{{.+}}, %[[SECOND:.+]] = samp.topk %[[FIRST]]
// CHECK: row.launch writes %[[FIRST]] because "one kernel has too little shared memory
// CHECK: row.launch writes %[[SECOND]] because "needs the results of an earlier launch"
func.func @chain(%x: !x) -> !ids {
  %a:2 = samp.topk %x k = 4096 : (!x) -> (!values, !ids)
  %b:2 = samp.topk %a#0 k = 4096 largest = false : (!values) -> (!values, !ids)
  return %b#1 : !ids
}

// A ragged op reads memory, and writes each result once.
// CHECK-LABEL: @ragged
// CHECK: %[[TWICE:.+]] = arith.addi
// CHECK: %[[Y:.+]] = samp.expand
// CHECK: row.launch writes %[[TWICE]] :
// CHECK-COUNT-2: row.launch writes %[[Y]]
func.func @ragged(%x: !each) -> (!each, !each) {
  %twice = arith.addi %x, %x : !each
  %y = samp.expand %twice, %x : (!each, !each) -> !each
  return %y, %y : !each, !each
}
