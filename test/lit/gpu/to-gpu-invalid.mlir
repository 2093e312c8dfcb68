// RUN: samp-opt %s --split-input-file --verify-diagnostics --row-to-gpu

// expected-error @+1 {{must first go through row-schedule}}
func.func @no_schedule() {
  return
}

// -----

// expected-error @+1 {{must first go through row-to-loops}}
func.func @sweep() {
  row.sweep 8 {
  ^bb0(%column: i32):
  }
  return
}

// -----

#schedule = #row.schedule<team = 8, cluster = 1, depth = 1, registers = 64, radix = 0,
                          capacity = 1024, overlap = 0, aligned = 1>

// expected-error @+1 {{has no argument for extent 0}}
func.func @no_row_count() attributes {row.schedule = #schedule} {
  return
}

// -----

#schedule = #row.schedule<team = 128, cluster = 1, depth = 1, registers = 64, radix = 0,
                          capacity = 1024, overlap = 0, aligned = 1>

// expected-error @+1 {{needs 131072 bytes of shared memory; the limit is 101376}}
func.func @shared_memory(%x: f32) attributes {row.schedule = #schedule} {
  row.team_share %x : memref<1x32768xf32, 3>
  return
}
