// DEFINE: %{ask} = overrides=team=256,cluster=16,depth=2,registers=64,radix=0,capacity=128,overlap=1
// RUN: samp-opt %s --row-schedule='arch=sm_90 %{ask}' | FileCheck %s
// RUN: samp-opt %s --row-schedule='arch=sm_89 %{ask}' | FileCheck %s --check-prefix=SM89
// RUN: samp-opt %s --row-schedule='arch=sm_120 %{ask}' | FileCheck %s --check-prefix=SM120
// RUN: samp-opt %s --row-schedule='aligned=false %{ask}' | FileCheck %s --check-prefix=UNALIGNED
// RUN: samp-opt %s --row-schedule=overrides=team=1024,registers=255 | FileCheck %s --check-prefix=FULL
// RUN: samp-opt %s --row-schedule=overrides=team=8 | FileCheck %s --check-prefix=LANES

// Whatever the default sizes are, few rows are split and many are not.
// RUN: samp-opt %s --row-schedule=rows=1 | FileCheck %s --check-prefix=FEW
// RUN: samp-opt %s --row-schedule=rows=16384 | FileCheck %s --check-prefix=MANY

// RUN: not samp-opt %s --row-schedule=arch=sm_70 2>&1 | FileCheck %s --check-prefix=ARCH
// RUN: not samp-opt %s --row-schedule=overrides=teem=8 2>&1 | FileCheck %s --check-prefix=FIELD
// RUN: not samp-opt %s --row-schedule=overrides=team=48 2>&1 | FileCheck %s --check-prefix=POWER
// RUN: not samp-opt %s --row-schedule=overrides=depth=x 2>&1 | FileCheck %s --check-prefix=NUMBER
// ARCH: error: unknown architecture 'sm_70'; expected one of sm_80,
// FIELD: error: schedule: unknown field 'teem'; the fields are team, cluster,
// POWER: error: schedule: expected team to be a power of two from 1 to 1024, but got '48'
// NUMBER: error: schedule: expected depth to be an integer from 1 to {{[0-9]+}}, but got 'x'

!row = memref<?x131072xf32, strided<[?, 1]>, 1>

// CHECK: @long{{.*}} #row.schedule<team = 256, cluster = 16, depth = 2, registers = 64, radix = 0,
// CHECK-SAME: capacity = 128, overlap = 1,{{.*}} aligned = 1>
// SM89: @long{{.*}} cluster = 1,{{.*}} overlap = 0,
// SM120: @long{{.*}} cluster = 8,
// UNALIGNED: @long{{.*}} aligned = 0>
// FULL: @long{{.*}}team = 1024,{{.*}} registers = 64,
// LANES: @long{{.*}}team = 64,
// FEW: @long{{.*}} cluster = {{2|4|8|16}},
// MANY: @long{{.*}} cluster = 1,
func.func @long(%x: !row, %row: index) {
  row.sweep 131072 -> memref<1x50xf32, 3>, memref<1x50xi32, 3> {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.top_k 50 of %value : f32
  }
  return
}

// CHECK: @short{{.*}} cluster = 1,
// LANES: @short{{.*}}team = 8,
// MANY: @short{{.*}}team = {{1|2|4|8}},
func.func @short(%x: !row, %row: index) {
  row.sweep 32 -> i32 {
  ^bb0(%column: i32):
    %value = row.load %x[%row, %column] : !row
    row.argmax %value : f32
  }
  return
}
