#pragma once

#include <string_view>

namespace samp::compiler {

/// The kernel behind `Module::readFloor`, at the gpu stage. Each thread reads four packs.
inline constexpr std::string_view kReadFloor = R"mlir(
!data = memref<?x4xi32, strided<[?, 1]>, 1>
!sink = memref<?x1xi32, strided<[?, 1]>, 1>
gpu.module @kernels {
  gpu.func @samp_read_floor(%data: !data {row.read_only}, %sink: !sink, %packs: index, %one: index)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>, simt.rows_per_block = 1024} {
    %zero = arith.constant 0 : index
    %threads = arith.constant 256 : index
    %perBlock = arith.constant 1024 : index
    %thread = gpu.thread_id x
    %block = gpu.block_id x
    %last = arith.subi %packs, %one : index
    %start = arith.muli %block, %perBlock : index
    %i0 = arith.addi %start, %thread : index
    %i1 = arith.addi %i0, %threads : index
    %i2 = arith.addi %i1, %threads : index
    %i3 = arith.addi %i2, %threads : index
    %p0 = arith.minui %i0, %last : index
    %p1 = arith.minui %i1, %last : index
    %p2 = arith.minui %i2, %last : index
    %p3 = arith.minui %i3, %last : index
    %v0 = vector.load %data[%p0, %zero] {alignment = 16} : !data, vector<4xi32>
    %v1 = vector.load %data[%p1, %zero] {alignment = 16} : !data, vector<4xi32>
    %v2 = vector.load %data[%p2, %zero] {alignment = 16} : !data, vector<4xi32>
    %v3 = vector.load %data[%p3, %zero] {alignment = 16} : !data, vector<4xi32>
    %low = arith.xori %v0, %v1 : vector<4xi32>
    %high = arith.xori %v2, %v3 : vector<4xi32>
    %all = arith.xori %low, %high : vector<4xi32>
    %folded = vector.reduction <xor>, %all : vector<4xi32> into i32
    %unlikely = arith.constant 0x1badb002 : i32
    %hit = arith.cmpi eq, %folded, %unlikely : i32
    scf.if %hit {
      memref.store %folded, %sink[%zero, %zero] : !sink
    }
    gpu.return
  }
}
)mlir";

} // namespace samp::compiler
