// The same kernels, for the GPU and for the emulator.
// RUN: samp-opt %s --simt-to-nvvm | FileCheck %s --check-prefixes=CHECK,NVVM
// RUN: samp-opt %s --simt-to-host | FileCheck %s --check-prefixes=CHECK,HOST --implicit-check-not=nvvm

!row = memref<?x64xf32, strided<[?, 1]>, 1>

gpu.module @kernels {
  // CHECK-LABEL: llvm.func @warp
  // HOST-SAME: (%arg0: !llvm.ptr)
  // NVVM-SAME: nvvm.kernel, nvvm.maxnreg = 64 : i32, nvvm.reqntid = array<i32: 128, 1, 1>
  gpu.func @warp(%x: i32, %lane: i32, %p: i1) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, simt.registers = 64} {
    // NVVM: nvvm.shfl.sync bfly
    // HOST: llvm.call @samp_emu_shuffle
    simt.shuffle %x xor %lane : i32
    // NVVM: nvvm.shfl.sync idx
    // HOST: llvm.call @samp_emu_shuffle
    simt.shuffle %x from %lane : i32
    // NVVM: nvvm.vote.sync ballot
    // HOST: llvm.call @samp_emu_ballot
    simt.ballot %p
    // NVVM: nvvm.redux.sync umax
    // HOST: llvm.call @samp_emu_redux
    simt.reduce max %x lanes 32 : i32
    // NVVM: nvvm.bar.warp.sync
    // HOST: llvm.call @samp_emu_warp_barrier
    simt.warp_barrier
    // NVVM: nvvm.barrier0
    // HOST: llvm.call @samp_emu_block_barrier
    gpu.barrier
    gpu.return
  }

  // CHECK-LABEL: llvm.func @cluster
  // NVVM-SAME: nvvm.cluster_dim = array<i32: 4, 1, 1>
  gpu.func @cluster(%x: i32) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, simt.cluster = 4} {
    // NVVM: nvvm.cluster.arrive.relaxed
    // HOST: llvm.call @samp_emu_cluster_arrive
    simt.cluster_arrive
    // NVVM: nvvm.cluster.wait
    // HOST: llvm.call @samp_emu_cluster_wait
    simt.cluster_wait
    // NVVM: llvm.mlir.addressof @samp$shared
    // HOST: llvm.call @samp_emu_shared
    %own = simt.shared %x : memref<1x8xi32, 3>
    %box = simt.shared %x : memref<1x1xi64, 3>
    // NVVM: mbarrier.init{{.*}} fence.mbarrier_init
    // HOST: llvm.call @samp_emu_open_mailbox
    simt.open_mailbox %box : memref<1x1xi64, 3>
    // NVVM: st.async{{.*}}bytes.b32
    // HOST: llvm.call @samp_emu_send
    simt.send %x, %own[%x] in %x via %box : memref<1x8xi32, 3>, memref<1x1xi64, 3>
    // NVVM: mbarrier.arrive.expect_tx{{.*}} mbarrier.try_wait.acquire.cluster
    // HOST: llvm.call @samp_emu_receive
    simt.receive %x via %box : memref<1x1xi64, 3>
    // HOST: llvm.call @samp_emu_access
    // CHECK: llvm.atomicrmw add {{.*}} monotonic : !llvm.ptr<3>
    simt.atomic add %x, %own[%x] : memref<1x8xi32, 3>
    gpu.return
  }

  // A buffer is a pointer and a row stride. The emulator checks each access before it happens.
  // CHECK-LABEL: llvm.func @read
  // NVVM-SAME: (%arg0: !llvm.ptr<1> {llvm.noalias, llvm.readonly}, %arg1: i64, %arg2: i64)
  gpu.func @read(%x: !row {row.read_only}, %i: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    // HOST: llvm.call @samp_emu_access
    // CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
    vector.load %x[%i, %i] {alignment = 16} : !row, vector<4xf32>
    gpu.return
  }

  // The previous kernel may still be writing the input, so it is not constant.
  // CHECK-LABEL: llvm.func @overlapped
  // NVVM-SAME: (%arg0: !llvm.ptr<1>, %arg1: i64)
  gpu.func @overlapped(%x: !row {row.read_only}) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    // NVVM: nvvm.griddepcontrol wait
    // NVVM-NEXT: nvvm.griddepcontrol launch_dependents
    simt.await_predecessor release
    gpu.return
  }
}
