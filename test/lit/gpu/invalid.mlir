// RUN: samp-opt %s --split-input-file --verify-diagnostics

func.func @odd_group(%x: i32) {
  // expected-error @+1 {{expected a power of two up to 32 lanes, but got 3}}
  simt.reduce add %x lanes 3 : i32
  return
}

// -----

func.func @wider_than_a_warp(%x: i32) {
  // expected-error @+1 {{expected a power of two up to 32 lanes, but got 64}}
  simt.reduce add %x lanes 64 : i32
  return
}

// -----

func.func @float_maximum(%x: f32) {
  // expected-error @+1 {{expected floats to be added, but got max}}
  simt.reduce max %x lanes 32 : f32
  return
}

// -----

func.func @not_shared(%offset: i32) {
  // expected-error @+1 {{expected a static 'memref<1x8xi32, 3>', but got 'memref<1x8xi32, 1>'}}
  simt.shared %offset : memref<1x8xi32, 1>
  return
}

// -----

func.func @dynamic(%offset: i32) {
  // expected-error @+1 {{expected a static 'memref<1x?xi32, 3>'}}
  simt.shared %offset : memref<1x?xi32, 3>
  return
}

// -----

func.func @remote_of_global(%array: memref<1x8xi32, 1>, %block: i32) {
  // expected-error @+1 {{expected a static 'memref<1x8xi32, 3>', but got 'memref<1x8xi32, 1>'}}
  simt.remote %array in %block : memref<1x8xi32, 1> -> memref<1x8xi32, 7>
  return
}

// -----

func.func @remote_size(%array: memref<1x8xi32, 3>, %block: i32) {
  // expected-error @+1 {{expected a static 'memref<1x8xi32, 7>', but got 'memref<1x9xi32, 7>'}}
  simt.remote %array in %block : memref<1x8xi32, 3> -> memref<1x9xi32, 7>
  return
}
