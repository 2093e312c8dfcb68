// `--explain` counts a read whoever takes the groups, and in whatever order the columns are loaded.
// RUN: sampc %s --function by_team --explain | FileCheck %s --check-prefix=TEAM
// RUN: sampc %s --function by_thread --explain | FileCheck %s --check-prefix=THREAD
// RUN: sampc %s --function in_pairs --explain | FileCheck %s --check-prefix=THREAD
// RUN: sampc %s --function shifted --explain | FileCheck %s --check-prefix=THREAD
// RUN: sampc %s --function picked --explain | FileCheck %s --check-prefix=PICKED

!x = tensor<?x30000xf32>

// TEAM: 1 launch, 2 reads of arg0
// TEAM: phase 1, over 30000 columns, group by group: read arg0
// TEAM: phase 2, over 30000 columns: read arg0
// TEAM-NEXT: it needs a result of phase 1
// TEAM-NOT: may read it again
func.func @by_team(%x: !x) -> !x {
  %sums = samp.group_sum %x groups = 4 : (!x) -> tensor<?x4xf32>
  %spread = samp.per_row %sums : (tensor<?x4xf32>) -> !x
  %y = arith.divf %x, %spread : !x
  return %y : !x
}

// THREAD: 1 launch, 1 read of arg0
// THREAD: read arg0 column by column
func.func @by_thread(%x: !x) -> tensor<?x1000xf32> {
  %sums = samp.group_sum %x groups = 1000 : (!x) -> tensor<?x1000xf32>
  return %sums : tensor<?x1000xf32>
}

func.func @in_pairs(%x: !x) -> tensor<?x15000xf32> {
  %sums = samp.group_sum %x groups = 15000 : (!x) -> tensor<?x15000xf32>
  return %sums : tensor<?x15000xf32>
}

func.func @shifted(%x: !x) -> tensor<?xf32> {
  %rest = samp.slice %x start = 5 cols = 29995 : (!x) -> tensor<?x29995xf32>
  %best = samp.max %rest : (tensor<?x29995xf32>) -> tensor<?xf32>
  return %best : tensor<?xf32>
}

// PICKED: 1 launch, 1 read of arg1{{$}}
func.func @picked(%x: !x, %ids: tensor<?x100xi32>) -> tensor<?x100xf32> {
  %y = samp.gather %x, %ids : (!x, tensor<?x100xi32>) -> tensor<?x100xf32>
  return %y : tensor<?x100xf32>
}
