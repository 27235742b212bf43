// RUN: tenfold opt %s -p legalize | filecheck %s

// CHECK-LABEL: @half_sums_in_single
// CHECK-NEXT: ten.cast %x : f32[100]
// CHECK-NEXT: ten.reduce {{.*}} : f32
// CHECK-NEXT: ten.cast {{.*}} : f16
ten.func @half_sums_in_single(%x: f16[100]) -> (f16) {
  %y = ten.reduce %x combine="add" axes=[0] : f16
  ten.return %y
}

// CHECK-LABEL: @complex_product
// CHECK-COUNT-4: ten.contract {{.*}} : f32[32, 32]
// CHECK: ten.complex
ten.func @complex_product(%a: c64[32, 32], %b: c64[32, 32]) -> (c64[32, 32]) {
  %c = ten.contract %a, %b over=[[1, 0]] : c64[32, 32]
  ten.return %c
}
