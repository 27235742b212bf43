// RUN: tenfold opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: indices 1 to 8 are not all in 0 to 7
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.generic (i0 < 8) {
    v0 = load %x[i0 + 1] : f32
    store v0, %y[i0]
  }
}
// -----
// CHECK: needs an index for each axis
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.generic (i0 < 8) {
    v0 = load %x[i0][0] : f32
    store v0, %y[i0]
  }
}
// -----
// CHECK: i1 is not defined here
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.nest (i0 < 8) {
    v0 = load %x[i1] : f32
    store v0, %y[i0]
  }
}
// -----
// CHECK: stores to a read-only buffer
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.nest (i0 < 8) {
    v0 = load %x[i0] : f32
    store v0, %x[i0]
  }
}
// -----
// CHECK: ten.isnan gives bool
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.nest (i0 < 8) {
    v0 = load %x[i0] : f32
    v1 = isnan v0 : f32
    store v1, %y[i0]
  }
}
// -----
// CHECK: a reduction needs `combine`
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.nest (reduction i0 < 8) {
    v0 = load %x[i0] : f32
    store v0, %y[0]
  }
}
// -----
// CHECK: reductions must be innermost
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.nest (reduction i0 < 8, i1 < 8) combine="add" {
    v0 = load %x[i0] : f32
    store v0, %y[i1]
  }
}
// -----
// CHECK: each nest inside needs the loop i0 < 4
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[8]
  %y = loop.result strides=[1] : f32[8]
  loop.for i0 < 4 { loop.nest (i0 < 8) {
    v0 = load %x[i0] : f32
    store v0, %y[i0]
  } }
}
// -----
// CHECK: a parallel loop just outside i1 must count its 3 chunks
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : f32[9]
  %y = loop.result strides=[1] : f32[2]
  loop.nest (i0 < 2, reduction i1 < 9 chunk=4) combine="add" {
    v0 = load %x[i1] : f32
    store v0, %y[i0]
  }
}
