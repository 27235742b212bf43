// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops | tenfold opt -p split-reductions > %t
// RUN: filecheck %s < %t
// RUN: tenfold opt %t -p fuse-loops,split-reductions | tenfold opt | filecheck %s --check-prefix=FUSED

// Before fusion, a sum down the columns is cut into chunks of rows that stay in cache.
// CHECK-LABEL: loop.func @columns
// CHECK:      loop.nest (i0 < 16, i1 < 4, reduction i2 < 4096) combine="add"
// CHECK:      loop.nest (i0 < 4, reduction i1 < 16) combine="add"
ten.func @columns(%x: f32[65536, 4]) -> (f32[4]) {
  %y = ten.reduce %x combine="add" axes=[0] : f32[4]
  ten.return %y
}

// Split-K: the chunks of the depth become the batch, and what is left over is peeled.
// CHECK-LABEL: loop.func @deep
// CHECK:      loop.nest (i0 < 8, i1 < 8, i2 < 8) {
// CHECK-NEXT: v0 = matmul i3 < 512
// CHECK:      loop.nest (i0 < 1, i1 < 8, i2 < 8) {
// CHECK-NEXT: v0 = matmul i3 < 3
// CHECK:      loop.nest (i0 < 64, reduction i1 < 9) combine="add"
ten.func @deep(%a: f32[8, 4099], %b: f32[4099, 8]) -> (f32[8, 8]) {
  %y = ten.contract %a, %b over=[[1, 0]] : f32[8, 8]
  ten.return %y
}

// After fusion, all that shares a long reducing loop runs chunk by chunk, and one loop merges.
// A search keeps the best value of each chunk too, and looks up the position that the best chunk found.
// CHECK-LABEL: loop.func @whole
// CHECK-NOT:  chunk=
// FUSED-LABEL: loop.func @whole
// FUSED:      loop.for i0 < 64 {
// FUSED-NEXT:   loop.for i1 < 10000019 {
// FUSED-NEXT:     loop.nest (i0 < 64, i1 < 10000019 chunk=156288) {
// FUSED:          loop.nest (i0 < 64, reduction i1 < 10000019 chunk=156288) combine="add"
// FUSED:          loop.nest (i0 < 64, reduction i1 < 10000019 chunk=156288) combine="maximum"
// FUSED:          loop.nest (i0 < 64, reduction i1 < 10000019 chunk=156288) combine="argmax"
// FUSED:      loop.for i0 < 64 {
// FUSED-NEXT:   loop.nest (reduction i0 < 64) combine="add"
// FUSED:        loop.nest (reduction i0 < 64) combine="argmax"
// FUSED:      loop.nest () {
// FUSED:        s0 = clamp v0 < 64 proved
ten.func @whole(%x: f32[10000019]) -> (f32[10000019], f32, i64) {
  %e = ten.exp %x : f32[10000019]
  %sum = ten.reduce %e combine="add" axes=[0] : f32
  %where = ten.arg_reduce %x combine="maximum" axis=0 : i64
  ten.return %e, %sum, %where
}

// FUSED-LABEL: loop.func @short
// FUSED-NOT:  chunk=
ten.func @short(%x: f32[1000]) -> (f32) {
  %y = ten.reduce %x combine="add" axes=[0] : f32
  ten.return %y
}
