// Names are the user's text. They appear escaped in comments, and never as PTX.
// RUN: sampc %s --rows 4 > %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: grep -v '^//' %t.ptx | FileCheck %s --check-prefix=CODE --implicit-check-not='trap;'

// CHECK: // launch: 1 of 1 in f\x0Atrap; */ {0} %s
// CHECK: // {{.*}} input x\x0Atrap;\x0Dtrap;:
// CODE: {{^}}.visible .entry samp_{{[A-Za-z0-9_]+}}({{$}}
func.func @"f\0Atrap; */ {0} %s"(%x: tensor<?xf32> {samp.name = "x\0Atrap;\0Dtrap;"})
    -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
