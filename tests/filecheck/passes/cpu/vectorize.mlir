// RUN: tenfold opt %s --split-input-file -p lower-for-cpu,vectorize --cpu avx2 | tenfold opt --split-input-file | filecheck %s
// RUN: tenfold opt %s --split-input-file -p lower-for-cpu,vectorize --cpu sse4 | filecheck %s --check-prefix SSE

// Rows are contiguous, so the inner loop runs on vectors: four registers of them, to hide the sum's latency.
// CHECK:      kernel.parallel %{{.*}} < 64 work=
// CHECK-NEXT:   kernel.parallel %{{.*}} < 256 reduce=["add"] lanes=32
// SSE:          kernel.parallel %{{.*}} < 256 reduce=["add"] lanes=16
ten.func @rows(%x: f32[64, 256]) -> (f32[64]) {
  %s = ten.reduce %x combine="add" axes=[1] : f32[64]
  ten.return %s
}

// -----

// Rows of three are too short. The outer loop runs on vectors, over a transposed copy of the rows.
// CHECK:      kernel.parallel %{{.*}} < 1000 lanes={{[0-9]+}} work={{[0-9]+}} row_tiles={{..}}0{{..}} {
// CHECK-NEXT:   kernel.parallel %{{.*}} < 3 reduce=["add"] : f32
ten.func @points(%x: f32[1000, 3]) -> (f32[1000]) {
  %s = ten.reduce %x combine="add" axes=[1] : f32[1000]
  ten.return %s
}

// -----

// CHECK: kernel.parallel %{{.*}} < 256 lanes={{[0-9]+}} strips={{..}}{{[0-9]}}, 64{{..}} {
ten.func @transposed(%x: f32[256, 256]) -> (f32[256, 256]) {
  %t = ten.transpose %x axes=[1, 0] : f32[256, 256]
  %y = ten.add %x, %t : f32[256, 256]
  ten.return %y
}

// -----

// A running sum of integers has the same bits in any order.
// CHECK: kernel.sequential %{{.*}} lanes=8 work={{[0-9]+}} scan=true
ten.func @running(%x: i32[1000]) -> (i32[1000]) {
  %y = ten.cumulative %x combine="add" axis=0 : i32[1000]
  ten.return %y
}
