// Bad input gets one message and a nonzero status.
// RUN: not tenfold opt %s 2>&1 | filecheck %s
// RUN: not tenfold opt %s -p no-such-pass 2>&1 | filecheck %s --check-prefix=PASS
// RUN: not tenfold opt %s.missing 2>&1 | filecheck %s --check-prefix=FILE

// CHECK: tenfold opt: ten.exp: the result is f32[3], not f32[4]
// CHECK-NEXT: in: %b = ten.exp %a : f32[4]
// CHECK-NOT: Traceback
// PASS: no-such-pass
// PASS: The passes are {{.*}}canonicalize-broadcasts,
// FILE: tenfold opt: {{.*}}No such file or directory
ten.func @f(%a: f32[3]) -> (f32[4]) {
  %b = ten.exp %a : f32[4]
  ten.return %b
}
