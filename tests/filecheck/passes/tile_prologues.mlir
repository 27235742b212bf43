// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops | tenfold opt -p 'tile-prologues' | filecheck %s

// Eight tiles of 128 columns become the batch.
// CHECK-LABEL: loop.func @widened
// CHECK:      [[W:%\w+]] = loop.alloc strides=[65536, 128, 1] : f32[8, 512, 128]
// CHECK-NEXT: loop.nest (i0 < 8, i1 < 512, i2 < 128) {
// CHECK:      loop.nest (i0 < 8, i1 < 16, i2 < 128) {
// CHECK-NEXT: v0 = matmul i3 < 512, {{%\w+}}[512 * i1 + i3], [[W]][65536 * i0 + 128 * i3 + i2]
ten.func @widened(%x: f32[16, 512], %h: f16[512, 1024]) -> (f32[16, 1024]) {
  %w = ten.cast %h : f32[512, 1024]
  %y = ten.contract %x, %w over=[[1, 0]] : f32[16, 1024]
  ten.return %y
}
