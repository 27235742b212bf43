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
// -----
// The scores go through a local that is only used in range, and the weights through one that is 0 outside it.
// CHECK-LABEL: kernel.func
// CHECK: kernel.parallel %{{.*}} < 100 within {{.*}} reduce=["maximum"]
// CHECK: kernel.parallel %{{.*}} < 100 within {{.*}} reduce=["add_products"]
ten.func @attention(%k: f32[100, 8], %v: f32[100, 3], %n: i64) -> (f32[3]) {
  %i = ten.iota : i64[100]
  %inside = ten.less %i, %n : bool[100]
  %lowest = ten.constant -inf : f32
  %zero = ten.constant 0.0 : f32
  %scores = ten.reduce %k combine="add" axes=[1] : f32[100]
  %real = ten.select %inside, %scores, %lowest : f32[100]
  %max = ten.reduce %real combine="maximum" axes=[0] : f32
  %shifted = ten.subtract %scores, %max : f32[100]
  %e = ten.exp %shifted : f32[100]
  %weights = ten.select %inside, %e, %zero : f32[100]
  %wide = ten.broadcast %inside axes=[0] : bool[100, 3]
  %values = ten.select %wide, %v, %zero : f32[100, 3]
  %y = ten.contract %weights, %values over=[[0, 0]] : f32[3]
  ten.return %y
}
// -----
// However it is written, `i <= n` ends the loop at `n + 1`.
// CHECK-LABEL: kernel.func
// CHECK: %[[END:[^ ]*]] = ten.add
// CHECK: kernel.parallel %{{.*}} < 1000 within %{{.*}}, %[[END]] reduce=["add"]
ten.func @negated(%x: f32[1000], %n: i64) -> (f32) {
  %i = ten.iota : i64[1000]
  %outside = ten.less %n, %i : bool[1000]
  %inside = ten.invert %outside : bool[1000]
  %zero = ten.constant 0.0 : f32
  %terms = ten.select %inside, %x, %zero : f32[1000]
  %sum = ten.reduce %terms combine="add" axes=[0] : f32
  ten.return %sum
}
