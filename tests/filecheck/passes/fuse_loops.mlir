// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops | tenfold opt -p 'fuse-loops' | filecheck %s

// All three nests share the rows. The division must wait for the sum of its row.
// CHECK-LABEL: loop.func @normalize
// CHECK:      loop.kernel {
// CHECK-NEXT:   loop.for i0 < 4 {
// CHECK-NEXT:     loop.for i1 < 8 {
// CHECK-NEXT:       loop.nest (i0 < 4, i1 < 8) {
// CHECK:            loop.nest (i0 < 4, reduction i1 < 8)
// CHECK:              store
// CHECK-NEXT:       }
// CHECK-NEXT:     }
// CHECK-NEXT:     loop.nest (i0 < 4, i1 < 8) {
ten.func @normalize(%x: f32[4, 8]) -> (f32[4, 8]) {
  %e = ten.exp %x : f32[4, 8]
  %s = ten.reduce %e combine="add" axes=[1] : f32[4]
  %b = ten.broadcast %s axes=[0] : f32[4, 8]
  %y = ten.divide %e, %b : f32[4, 8]
  ten.return %y
}

// Elementwise work joins a matmul as its epilogue.
// CHECK-LABEL: loop.func @perceptron
// CHECK:      loop.with_epilogue {
// CHECK:      matmul
// CHECK:      tanh
// CHECK:      loop.kernel {
// CHECK:      matmul
ten.func @perceptron(%x: f32[4096, 16], %up: f32[16, 256], %down: f32[256, 16]) -> (f32[4096, 16]) {
  %h = ten.contract %x, %up over=[[1, 0]] : f32[4096, 256]
  %t = ten.tanh %h : f32[4096, 256]
  %y = ten.contract %t, %down over=[[1, 0]] : f32[4096, 16]
  ten.return %y
}
