// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts | tenfold opt -p 'order-loops' | filecheck %s

// Contiguous loops are coalesced, and reductions go inside.
// CHECK-LABEL: loop.func @normalize
// CHECK:      loop.nest (i0 < 32) {
// CHECK:      loop.nest (i0 < 4, reduction i1 < 8) combine="add" {
// CHECK-NEXT: v0 = load {{%\w+}}[4 * i1 + i0] : f32
ten.func @normalize(%x: f32[4, 8] strides=[1, 4]) -> (f32[4, 8]) {
  %e = ten.exp %x : f32[4, 8]
  %s = ten.reduce %e combine="add" axes=[1] : f32[4]
  %b = ten.broadcast %s axes=[0] : f32[4, 8]
  %y = ten.divide %e, %b : f32[4, 8]
  ten.return %y
}

// A matmul reads strided operands where they lie.
// CHECK-LABEL: loop.func @gram
// CHECK-NOT:  loop.alloc
// CHECK:      loop.nest (i0 < 1, i1 < 128, i2 < 128) {
// CHECK-NEXT: v0 = matmul i3 < 256, [[A:%\w+]][256 * i1 + i3], [[A]][256 * i2 + i3] : f32
ten.func @gram(%a: f32[128, 256]) -> (f32[128, 128]) {
  %y = ten.contract %a, %a over=[[1, 1]] : f32[128, 128]
  ten.return %y
}
