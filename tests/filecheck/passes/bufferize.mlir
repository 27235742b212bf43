// RUN: tenfold opt %s -p fuse-producers | tenfold opt -p 'bufferize' | filecheck %s

// Nobody needs the old array, so the update happens in place.
// CHECK-LABEL: loop.func @update
// CHECK-NEXT: [[X:%\w+]] = loop.argument
// CHECK-NOT:  {{loop.alloc|init}}
// CHECK:      store v2, [[X]][i0 + s0]
// CHECK-NOT:  loop.copy
ten.func @update(%x: f32[8], %y: f32[2], %at: i64) -> (f32[8] into=0) {
  %new = ten.update %x, %y, %at starts=[0] steps=[1] moving=[0] : f32[8]
  ten.return %new
}

// The old array is read later. It is the one that moves, and the argument is still written only in part.
// CHECK-LABEL: loop.func @conflict
// CHECK-NEXT: [[X:%\w+]] = loop.argument
// CHECK:      [[OLD:%\w+]] = loop.alloc : f32[8]
// CHECK:      store v0, [[OLD]][i0]
// CHECK:      loop.generic (i0 < 2)
// CHECK:      store v0, [[X]][i0]
// CHECK:      load [[OLD]][i0]
ten.func @conflict(%x: f32[8], %y: f32[2]) -> (f32[8] into=0, f32[8]) {
  %new = ten.update %x, %y starts=[0] steps=[1] : f32[8]
  %change = ten.subtract %x, %new : f32[8]
  ten.return %new, %change
}

// A result is built in the caller's array.
// CHECK-LABEL: loop.func @normalize
// CHECK:      [[Y:%\w+]] = loop.result
// CHECK:      store v2, [[Y]][i0][i1]
// CHECK-NOT:  loop.copy
ten.func @normalize(%x: f32[4, 8]) -> (f32[4, 8]) {
  %e = ten.exp %x : f32[4, 8]
  %s = ten.reduce %e combine="add" axes=[1] : f32[4]
  %b = ten.broadcast %s axes=[0] : f32[4, 8]
  %y = ten.divide %e, %b : f32[4, 8]
  ten.return %y
}
