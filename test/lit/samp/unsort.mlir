// RUN: samp-opt %s --samp-decompose --cse --samp-unsort --cse | FileCheck %s

!x = tensor<?x8192xf32>
!mask = tensor<?x8192xi1>
!order = tensor<?x8192xi32>
!each = tensor<?xf32>

// CHECK: row.rewrites = ["a prefix of the order needs no sort (line [[#@LINE+10]])"

// CHECK-LABEL: @mass_by_another_key
// CHECK-NOT: samp.sort
// CHECK: row.softmax_stats %arg0
// CHECK: %[[MASSES:.+]] = math.exp
// CHECK: row.crossing %arg1, %{{.+}}, %[[MASSES]] {exceeds}
// CHECK-NOT: samp.scatter
// CHECK: return
func.func @mass_by_another_key(%x: !x, %keys: !x, %p: !each) -> !mask {
  %sorted, %order = samp.sort %keys : (!x) -> (!x, !order)
  %logits = samp.gather %x, %order : (!x, !order) -> !x
  %logp = samp.log_softmax %logits : (!x) -> !x
  %masses = math.exp %logp : !x
  %sums = samp.cumsum %masses : (!x) -> !x
  %bound = samp.per_row %p : (!each) -> !x
  %dropped = arith.cmpf ogt, %sums, %bound : !x
  %back = samp.scatter %dropped, %order, %dropped : (!mask, !order, !mask) -> !mask
  return %back : !mask
}

// CHECK-LABEL: @median
// CHECK-NOT: samp.sort
// CHECK: %[[COLUMN:.+]], %{{.+}} = row.crossing %arg0, %{{.+}} {smallest}
// CHECK: samp.gather %arg0, %[[COLUMN]]
func.func @median(%x: !x) -> tensor<?x1xf32> {
  %sorted, %order = samp.sort %x largest = false : (!x) -> (!x, !order)
  %middle = samp.slice %sorted start = 4095 cols = 1 : (!x) -> tensor<?x1xf32>
  return %middle : tensor<?x1xf32>
}

// Running sums of both signs may cross a bound many times.
// CHECK-LABEL: @no_masses
// CHECK: samp.sort
// CHECK-NOT: row.crossing
// CHECK: return
func.func @no_masses(%x: !x, %p: !each) -> !mask {
  %sorted, %order = samp.sort %x : (!x) -> (!x, !order)
  %sums = samp.cumsum %sorted : (!x) -> !x
  %bound = samp.per_row %p : (!each) -> !x
  %dropped = arith.cmpf ogt, %sums, %bound : !x
  %back = samp.scatter %dropped, %order, %dropped : (!mask, !order, !mask) -> !mask
  return %back : !mask
}
