// RUN: tenfold opt %s -p fuse-producers,bufferize | tenfold opt -p 'assign-layouts' | filecheck %s

// The temporary lies as the argument does.
// CHECK-LABEL: loop.func @normalize
// CHECK:      loop.alloc strides=[1, 4] : f32[4, 8]
// CHECK-NEXT: loop.alloc strides=[1] : f32[4]
ten.func @normalize(%x: f32[4, 8] strides=[1, 4]) -> (f32[4, 8]) {
  %e = ten.exp %x : f32[4, 8]
  %s = ten.reduce %e combine="add" axes=[1] : f32[4]
  %b = ten.broadcast %s axes=[0] : f32[4, 8]
  %y = ten.divide %e, %b : f32[4, 8]
  ten.return %y
}

// A library routine gives its result in C order.
// CHECK-LABEL: loop.func @sorted
// CHECK:      loop.alloc strides=[8, 1] : f32[4, 8]
// CHECK:      loop.library
ten.func @sorted(%x: f32[4, 8] strides=[1, 4]) -> (f32[4, 8]) {
  %s = ten.library %x routine="sort" : f32[4, 8]
  %y = ten.exp %s : f32[4, 8]
  ten.return %y
}
