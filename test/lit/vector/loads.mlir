// RUN: samp-opt %s --row-to-loops --row-lower-edges --split-input-file | FileCheck %s \
// RUN:     --implicit-check-not=row.sweep --implicit-check-not=maskedload

!row = memref<?x65536xbf16, strided<[?, 1]>, 1>
#schedule = #row.schedule<team = 128, cluster = 1, depth = 1, registers = 64, radix = 0,
                          capacity = 1024, overlap = 0, aligned = 1>

// CHECK-LABEL: @whole_packs
// CHECK-NOT: memref.load
// CHECK: scf.for
// CHECK-NOT: memref.load
// CHECK: vector.load %arg0{{.*}} {alignment = 16 : i64} {{.*}} vector<8xbf16>
// CHECK-NOT: memref.load
// CHECK: row.team_reduce max
func.func @whole_packs(%x: !row, %row: index) attributes {row.schedule = #schedule} {
  row.sweep 65536 width 8 -> i32 {
  ^bb0(%column: i32):
    %pack = row.load_pack %x[%row] : !row -> vector<8xbf16>
    row.argmax %pack : vector<8xbf16>
  }
  return
}

// -----

!row = memref<?x65539xf32, strided<[?, 1]>, 1>
#schedule = #row.schedule<team = 128, cluster = 1, depth = 1, registers = 64, radix = 0,
                          capacity = 1024, overlap = 0, aligned = 1>

// The loop over the middle has no single loads. They come after it, for the three columns left over.
// CHECK-LABEL: @partial_pack
// CHECK-NOT: extract_aligned_pointer
// CHECK: {{^}}    %{{.+}} = scf.for
// CHECK-NOT: memref.load
// CHECK: vector.load %arg0{{.*}} {alignment = 16 : i64} {{.*}} vector<4xf32>
// CHECK-NOT: memref.load
// CHECK: {{^    [}]}}
// CHECK-COUNT-4: memref.load %arg0
func.func @partial_pack(%x: !row, %row: index) attributes {row.schedule = #schedule} {
  row.sweep 65539 width 4 -> i32 {
  ^bb0(%column: i32):
    %pack = row.load_pack %x[%row] : !row -> vector<4xf32>
    row.argmax %pack : vector<4xf32>
  }
  return
}

// -----

!row = memref<?x50257xbf16, strided<[?, 1]>, 1>
#schedule = #row.schedule<team = 128, cluster = 1, depth = 1, registers = 64, radix = 0,
                          capacity = 1024, overlap = 0, aligned = 0>

// A row that starts anywhere is read in aligned lines, and each pack is cut from two of them.
// CHECK-LABEL: @realigned
// CHECK: memref.extract_aligned_pointer_as_index %arg0
// CHECK: scf.if %{{.+}} -> (i32, i32, i32, i32, i32, i32, i32, i32)
// CHECK-COUNT-8: memref.load %arg0
// CHECK: else
// CHECK: %[[LOW:.+]] = vector.load %arg0{{.*}} {alignment = 16 : i64}
// CHECK: %[[HIGH:.+]] = vector.load %arg0{{.*}} {alignment = 16 : i64}
// CHECK: vector.bitcast %[[LOW]] : vector<8xbf16> to vector<4xi32>
// CHECK: vector.bitcast %[[HIGH]] : vector<8xbf16> to vector<4xi32>
// CHECK: vector.from_elements {{.*}} : vector<4xi32>
func.func @realigned(%x: !row, %row: index) attributes {row.schedule = #schedule} {
  row.sweep 50257 width 8 -> i32 {
  ^bb0(%column: i32):
    %pack = row.load_pack %x[%row] : !row -> vector<8xbf16>
    row.argmax %pack : vector<8xbf16>
  }
  return
}
