// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops,fuse-loops | tenfold opt -p 'contract-arrays' | filecheck %s

// One row of the exponentials is enough, and the sum needs no memory.
// CHECK-LABEL: loop.func @normalize
// CHECK-NOT:  loop.alloc
// CHECK:      [[ROW:%\w+]] = loop.local strides=[1] depth=1 : f32[8]
// CHECK-NEXT: [[SUM:%\w+]] = loop.register
// CHECK:      store v1, [[ROW]][i1]
// CHECK:      store v0, [[SUM]][0]
ten.func @normalize(%x: f32[4, 8]) -> (f32[4, 8]) {
  %e = ten.exp %x : f32[4, 8]
  %s = ten.reduce %e combine="add" axes=[1] : f32[4]
  %b = ten.broadcast %s axes=[0] : f32[4, 8]
  %y = ten.divide %e, %b : f32[4, 8]
  ten.return %y
}
