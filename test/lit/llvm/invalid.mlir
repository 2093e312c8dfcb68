// RUN: samp-opt %s --split-input-file --verify-diagnostics --simt-to-nvvm
// RUN: samp-opt %s --split-input-file --verify-diagnostics --simt-to-host

gpu.module @kernels {
  // expected-error @+1 {{needs a known_block_size}}
  gpu.func @any_block() kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @part(%x: i32) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{must first go through simt-expand-collectives}}
    simt.reduce add %x lanes 8 : i32
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @wide(%x: i64, %lane: i32) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{must first go through simt-expand-collectives}}
    simt.shuffle %x xor %lane : i64
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @half(%x: f16) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{must first go through simt-expand-math}}
    math.exp2 %x : f16
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @grid() kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{'gpu.grid_dim' op is not supported}}
    gpu.grid_dim x
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @alone(%x: i32) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %own = simt.shared %x : memref<1x8xi32, 3>
    %box = simt.shared %x : memref<1x1xi64, 3>
    // expected-error @+1 {{needs a cluster of two or more blocks}}
    simt.send %x, %own[%x] in %x via %box : memref<1x8xi32, 3>, memref<1x1xi64, 3>
    gpu.return
  }
}
