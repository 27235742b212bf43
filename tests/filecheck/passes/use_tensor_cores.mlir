// RUN: tenfold opt %s --split-input-file -p legalize,use-tensor-cores,dce | filecheck %s
// RUN: tenfold opt %s --split-input-file -p legalize,use-tensor-cores,fuse | tenfold opt --split-input-file

// CHECK-LABEL: @half
// CHECK-NEXT:    ten.widening_contract %a, %b over={{.*}} : f32[32, 32]
// CHECK-NEXT:    ten.cast {{.*}} : f16[32, 32]
ten.func @half(%a: f16[32, 32], %b: f16[32, 32]) -> (f16[32, 32]) {
  %c = ten.contract %a, %b over=[[1, 0]] : f16[32, 32]
  ten.return %c
}
// -----
// Views move under the cast.
// CHECK-LABEL: @viewed
// CHECK-NEXT:    %[[T:.*]] = ten.transpose %a axes=[1, 0] : bf16[32, 16]
// CHECK-NEXT:    ten.widening_contract %[[T]], %a
ten.func @viewed(%a: bf16[16, 32]) -> (f32[32, 32]) {
  %wide = ten.cast %a : f32[16, 32]
  %t = ten.transpose %wide axes=[1, 0] : f32[32, 16]
  %c = ten.contract %t, %wide over=[[1, 0]] : f32[32, 32]
  ten.return %c
}
// -----
// Narrowing the other operand would round it.
// CHECK-LABEL: @mixed
// CHECK-NOT:     widening
ten.func @mixed(%a: f16[32, 32], %b: f32[32, 32]) -> (f32[32, 32]) {
  %wide = ten.cast %a : f32[32, 32]
  %c = ten.contract %wide, %b over=[[1, 0]] : f32[32, 32]
  ten.return %c
}
