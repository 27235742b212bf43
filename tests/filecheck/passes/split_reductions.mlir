// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops | tenfold opt -p 'split-reductions{matmuls=true}' | filecheck %s

// A sum down the columns runs in chunks of rows that stay in cache.
// CHECK-LABEL: loop.func @columns
// CHECK:      loop.nest (i0 < 16, i1 < 4, reduction i2 < 4096) combine="add"
// CHECK:      loop.nest (i0 < 4, reduction i1 < 16) combine="add"
ten.func @columns(%x: f32[65536, 4]) -> (f32[4]) {
  %y = ten.reduce %x combine="add" axes=[0] : f32[4]
  ten.return %y
}

// Split-K: the chunks of the depth become the batch.
// CHECK-LABEL: loop.func @deep
// CHECK:      loop.nest (i0 < 8, i1 < 8, i2 < 8) {
// CHECK-NEXT: v0 = matmul i3 < 512
// CHECK:      loop.nest (i0 < 64, reduction i1 < 8) combine="add"
ten.func @deep(%a: f32[8, 4096], %b: f32[4096, 8]) -> (f32[8, 8]) {
  %y = ten.contract %a, %b over=[[1, 0]] : f32[8, 8]
  ten.return %y
}
