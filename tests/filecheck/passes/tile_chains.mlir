// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops,fuse-loops | tenfold opt -p 'tile-chains' | filecheck %s

// Both matmuls run on 256 rows at a time.
// CHECK-LABEL: loop.func @perceptron
// CHECK:      loop.kernel {
// CHECK-NEXT:   loop.for i0 < 16 {
// CHECK-NEXT:     loop.with_epilogue {
// CHECK-NEXT:       loop.nest (i0 < 16, i1 < 256, i2 < 256) {
// CHECK-NOT:  loop.kernel
// CHECK:          loop.nest (i0 < 16, i1 < 256, i2 < 16) {
ten.func @perceptron(%x: f32[4096, 16], %up: f32[16, 256], %down: f32[256, 16]) -> (f32[4096, 16]) {
  %h = ten.contract %x, %up over=[[1, 0]] : f32[4096, 256]
  %t = ten.tanh %h : f32[4096, 256]
  %y = ten.contract %t, %down over=[[1, 0]] : f32[4096, 16]
  ten.return %y
}
