// RUN: samp-opt %s --split-input-file --samp-decompose --samp-partition --samp-to-row \
// RUN:     --row-vectorize | FileCheck %s

// CHECK-LABEL: @samp_whole_packs
// CHECK: row.sweep 1000 width 8
// CHECK: row.load_pack %{{.+}} {packs_ahead = 3 : i32}
func.func @whole_packs(%x: tensor<?x2000xbf16>) -> tensor<?xi32> {
  %outer = samp.slice %x start = 16 cols = 1500 : (tensor<?x2000xbf16>) -> tensor<?x1500xbf16>
  %inner = samp.slice %outer start = 8 cols = 1000 : (tensor<?x1500xbf16>) -> tensor<?x1000xbf16>
  %y = samp.argmax %inner : (tensor<?x1000xbf16>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// -----

// CHECK-LABEL: @samp_between_packs
// CHECK: row.sweep 1000 width 1
func.func @between_packs(%x: tensor<?x2000xbf16>) -> tensor<?xi32> {
  %part = samp.slice %x start = 4 cols = 1000 : (tensor<?x2000xbf16>) -> tensor<?x1000xbf16>
  %y = samp.argmax %part : (tensor<?x1000xbf16>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// -----

// A pack lies in one group of 24.
// CHECK-LABEL: @samp_one_lookup
// CHECK: row.sweep 240 width 4
// CHECK: row.load
// CHECK-NOT: row.load
func.func @one_lookup(%x: tensor<?x10xf32>) -> tensor<?x240xf32> {
  %y = samp.per_row %x : (tensor<?x10xf32>) -> tensor<?x240xf32>
  return %y : tensor<?x240xf32>
}
