// RUN: tenfold opt %s -p fuse-producers | tenfold opt | filecheck %s

// Views become index maps, and a value with one consumer is computed there.
// CHECK-LABEL: loop.func @fused
// CHECK:      loop.generic (reduction i0 < 8, i1 < 4) combine="add" {
// CHECK-NEXT:   v0 = load {{%\w+}}[i1][i0] : f32
// CHECK-NEXT:   v1 = exp v0 : f32
// CHECK-NEXT:   store v1, {{%\w+}}[i1]
// CHECK-NEXT: }
// CHECK-NEXT: loop.copy
ten.func @fused(%x: f32[4, 8]) -> (f32[4]) {
  %e = ten.exp %x : f32[4, 8]
  %t = ten.transpose %e axes=[1, 0] : f32[8, 4]
  %s = ten.reduce %t combine="add" axes=[0] : f32[4]
  ten.return %s
}

// An expensive value with two consumers is materialized, in a buffer that has no layout yet.
// CHECK-LABEL: loop.func @normalize
// CHECK:      [[E:%\w+]] = loop.alloc : f32[4, 8]
// CHECK:      v1 = exp v0 : f32
// CHECK-NEXT: store v1, [[E]][i0][i1]
// CHECK-NOT:  exp
// CHECK:      loop.copy
ten.func @normalize(%x: f32[4, 8]) -> (f32[4, 8]) {
  %e = ten.exp %x : f32[4, 8]
  %s = ten.reduce %e combine="add" axes=[1] : f32[4]
  %b = ten.broadcast %s axes=[0] : f32[4, 8]
  %y = ten.divide %e, %b : f32[4, 8]
  ten.return %y
}

// An update copies the whole, and then writes the part.
// CHECK-LABEL: loop.func @update into=[0]
// CHECK:      loop.generic (i0 < 8) purpose="init"
// CHECK:      s0 = clamp v0 < 7
// CHECK:      store v2, {{%\w+}}[i0 + s0]
ten.func @update(%x: f32[8], %y: f32[2], %at: i64) -> (f32[8] into=0) {
  %new = ten.update %x, %y, %at starts=[0] steps=[1] moving=[0] : f32[8]
  ten.return %new
}
