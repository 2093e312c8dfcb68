// Programs that only just fit one kernel's shared memory compile under the hungriest schedule, which
// shrinks if it must.
// DEFINE: %{hungry} = --rows 1 --schedule team=1024,cluster=16
// RUN: sampc %s --function two_words %{hungry} | FileCheck %s --check-prefix=ONE
// RUN: sampc %s --function one_entry %{hungry} | FileCheck %s --check-prefix=ONE
// RUN: sampc %s --function three %{hungry} | FileCheck %s --check-prefixes=ONE,SHRUNK
// ONE: launch: 1 of 1
// SHRUNK: schedule: team=1024,cluster={{[248]}},

// Eight selections over 256 columns, or over a vocabulary, are one launch under any schedule.
// DEFINE: %{eight} = %python %S/../source/large_program.py selections 8
// RUN: %{eight} 256 | sampc - --rows 64 | FileCheck %s --check-prefix=ONE
// RUN: %{eight} 256 | sampc - %{hungry} | FileCheck %s --check-prefix=ONE
// RUN: %{eight} 128256 | sampc - --explain | FileCheck %s --check-prefix=EXPLAINED
// EXPLAINED: large: 1 launch, 1 read of arg0

!x = tensor<?x128256xf32>
!values = tensor<?x4096xf32>
!ids = tensor<?x4096xi32>
!floats = tensor<?xf32>

func.func @two_words(%x: !x, %y: !x) -> (!ids, !floats, !floats) {
  %values, %ids = samp.topk %x k = 4096 : (!x) -> (!values, !ids)
  %a = samp.max %x : (!x) -> !floats
  %sum = arith.addf %x, %y : !x
  %b = samp.max %sum : (!x) -> !floats
  return %ids, %a, %b : !ids, !floats, !floats
}

func.func @one_entry(%x: !x) -> (!ids, tensor<?xi32>) {
  %values, %ids = samp.topk %x k = 4096 : (!x) -> (!values, !ids)
  %best = samp.argmax %x : (!x) -> tensor<?xi32>
  return %ids, %best : !ids, tensor<?xi32>
}

func.func @three(%x: !x) -> (!ids, tensor<?xi32>, tensor<?xi32>) {
  %values, %ids = samp.topk %x k = 4096 : (!x) -> (!values, !ids)
  %negated = arith.negf %x : !x
  %least = samp.argmax %negated : (!x) -> tensor<?xi32>
  %size = math.absf %x : !x
  %largest = samp.argmax %size : (!x) -> tensor<?xi32>
  return %ids, %least, %largest : !ids, tensor<?xi32>, tensor<?xi32>
}
