// RUN: tenfold opt %s -p fuse-producers,bufferize,assign-layouts,order-loops | tenfold opt -p 'halve-symmetric' | filecheck %s

// The matmul keeps the lower triangle, and a second nest mirrors it.
// CHECK-LABEL: loop.func @gram
// CHECK:      v0 = matmul
// CHECK:      v4 = greater_equal v2, v3 : bool
// CHECK-NEXT: v5 = select v4, v0, v1 : f32
// CHECK-NEXT: store v5, [[HALF:%\w+]][128 * i1 + i2]
// CHECK:      v0 = load [[HALF]][128 * i0 + i1]
// CHECK-NEXT: v1 = load [[HALF]][128 * i1 + i0]
ten.func @gram(%a: f32[128, 256]) -> (f32[128, 128]) {
  %y = ten.contract %a, %a over=[[1, 1]] : f32[128, 128]
  ten.return %y
}
