// RUN: samp-opt %s --row-to-loops --cse | FileCheck %s --implicit-check-not=memref.load

!row = memref<?x65539xf32, strided<[?, 1]>, 1>
#schedule = #row.schedule<team = 128, cluster = 1, depth = 1, registers = 64, radix = 0,
                          capacity = 1024, overlap = 0, aligned = 1>

// A plain loop, and then the end of the row under a mask.
// CHECK-LABEL: @whole_row
// CHECK: scf.for
// CHECK-NOT: vector.create_mask
// CHECK: vector.load %arg0
// CHECK: scf.for
// CHECK: %[[MASK:.+]] = vector.create_mask
// CHECK: %[[PACK:.+]] = vector.maskedload %arg0[{{.*}}], %[[MASK]]
// CHECK: vector.maskedstore %arg1[{{.*}}], %[[MASK]], %[[PACK]]
func.func @whole_row(%x: !row, %y: !row, %row: index) attributes {row.schedule = #schedule} {
  row.sweep 65539 width 4 {
  ^bb0(%column: i32):
    %pack = row.load_pack %x[%row] : !row -> vector<4xf32>
    row.store %pack, %y[%row, %column] : vector<4xf32>, !row
  }
  return
}

// The range decides where the plain loop ends, and the masked one goes on from there.
// CHECK-LABEL: @range
// CHECK: scf.for %{{.+}} = %c0_i32 to %[[PLAIN:[0-9]+]] step
// CHECK: vector.load %arg0
// CHECK: scf.for %{{.+}} = %[[PLAIN]] to %{{[0-9]+}} step
// CHECK: arith.subi %arg3
// CHECK: vector.maskedload %arg0
// CHECK: %[[COLUMN:.+]] = arith.addi %{{.+}}, %arg4
// CHECK: return %[[COLUMN]]
func.func @range(%x: !row, %row: index, %begin: i32, %end: i32, %base: i32) -> i32
    attributes {row.schedule = #schedule} {
  %first = row.sweep 65539 from %begin to %end base %base width 4 -> i32 {
  ^bb0(%column: i32):
    %pack = row.load_pack %x[%row] : !row -> vector<4xf32>
    row.argmax %pack : vector<4xf32>
  }
  return %first : i32
}
