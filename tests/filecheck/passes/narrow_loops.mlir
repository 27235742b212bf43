// RUN: tenfold opt %s --split-input-file -p legalize,fuse,narrow-loops | tenfold opt --split-input-file | filecheck %s

// CHECK-LABEL: kernel.func
// CHECK: kernel.parallel %{{.*}} < 1000 within %{{.*}}, %{{.*}} reduce=["add"]
ten.func @masked_sum(%x: f32[1000], %n: i64) -> (f32) {
  %i = ten.iota : i64[1000]
  %inside = ten.less %i, %n : bool[1000]
  %zero = ten.constant 0.0 : f32
  %terms = ten.select %inside, %x, %zero : f32[1000]
  %sum = ten.reduce %terms combine="add" axes=[0] : f32
  ten.return %sum
}
// -----
// CHECK-LABEL: kernel.func
// CHECK: kernel.parallel %{{.*}} < 1000 within
ten.func @masked_write(%x: f32[1000], %n: i64) -> (f32[1000] into=0) {
  %i = ten.iota : i64[1000]
  %inside = ten.greater_equal %i, %n : bool[1000]
  %new = ten.negative %x : f32[1000]
  %y = ten.select %inside, %new, %x : f32[1000]
  ten.return %y
}
// -----
// Zero is not the identity of a maximum, so every iteration counts.
// CHECK-LABEL: kernel.func
// CHECK-NOT: within
ten.func @not_neutral(%x: f32[1000], %n: i64) -> (f32) {
  %i = ten.iota : i64[1000]
  %inside = ten.less %i, %n : bool[1000]
  %zero = ten.constant 0.0 : f32
  %terms = ten.select %inside, %x, %zero : f32[1000]
  %max = ten.reduce %terms combine="maximum" axes=[0] : f32
  ten.return %max
}
