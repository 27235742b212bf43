// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops > %t
// RUN: tenfold opt %t -p gpu-split-reductions,fuse-loops,gpu-split-reductions | filecheck %s
// RUN: tenfold opt %t -p 'gpu-split-reductions{shallowest-chunk=1024},fuse-loops,gpu-split-reductions{worth-cutting=65536}' | filecheck %s --check-prefix=WHOLE

// WHOLE-NOT: chunk=
// WHOLE:     matmul i3 < 2048
// WHOLE-NOT: chunk=

// Sixteen rows are too few programs.
// CHECK-LABEL: loop.func @few_rows
// CHECK:      loop.for i0 < 16 {
// CHECK-NEXT:   loop.nest (i0 < 16, i1 < 16, reduction i2 < 65536 chunk=4096) combine="add"
// CHECK:        loop.nest (i0 < 16, reduction i1 < 16) combine="add"
ten.func @few_rows(%x: f32[16, 65536]) -> (f32[16]) {
  %y = ten.reduce %x combine="add" axes=[1] : f32[16]
  ten.return %y
}

// CHECK-LABEL: loop.func @many_rows
// CHECK:      loop.nest (i0 < 512, reduction i1 < 65536) combine="add"
ten.func @many_rows(%x: f32[512, 65536]) -> (f32[512]) {
  %y = ten.reduce %x combine="add" axes=[1] : f32[512]
  ten.return %y
}

// Two tiles, and a depth of four chunks, which multiply the batch.
// CHECK-LABEL: loop.func @deep
// CHECK:      loop.nest (i0 < 8, i1 < 8, i2 < 8) {
// CHECK-NEXT:   v0 = matmul i3 < 512
// CHECK:      loop.nest (i0 < 128, reduction i1 < 4) combine="add"
ten.func @deep(%a: f32[2, 8, 2048], %b: f32[2, 2048, 8]) -> (f32[2, 8, 8]) {
  %y = ten.contract %a, %b over=[[2, 1]] batch=[[0, 0]] : f32[2, 8, 8]
  ten.return %y
}

// Its tiles fill the GPU already.
// CHECK-LABEL: loop.func @wide
// CHECK:      v0 = matmul i3 < 2048
ten.func @wide(%a: f32[2048, 2048]) -> (f32[2048, 2048]) {
  %y = ten.contract %a, %a over=[[1, 0]] : f32[2048, 2048]
  ten.return %y
}
