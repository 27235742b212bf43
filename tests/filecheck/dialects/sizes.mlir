// RUN: tenfold opt %s | tenfold opt | filecheck %s
// RUN: tenfold opt %s --print-op-generic | tenfold opt | filecheck %s
// RUN: tenfold opt %s -p cpu --print-op-generic | tenfold opt | filecheck %s --check-prefix CPU

// CHECK:      ten.sizes = #ten.parameter<[size m low=1 hint=64 facts=[n - m], size n low=1]>
// CHECK-NEXT: ten.func @f(%x: f32[n, 4], %y: f32[m]) -> (f32[m + 4 * n], f32[((n + 1) floordiv 2), 4], i64) {
// CHECK:        ten.size value=m * n : i64

// CPU: kernel.parallel {{%.*}} < m lanes=
// CPU: kernel.result shape=[m + 4 * n] strides=[1] : f32[m + 4 * n]
builtin.module attributes {ten.sizes = #ten.parameter<[size m low=1 hint=64 facts=[n - m], size n low=1]>} {
  ten.func @f(%x: f32[n, 4], %y: f32[m]) -> (f32[4 * n + m], f32[(n + 1) floordiv 2, 4], i64) {
    %flat = ten.reshape %x : f32[n * 4]
    %both = ten.concatenate %flat, %y axis=0 : f32[4 * n + m]
    %even = ten.slice %x starts=[0, 0] steps=[2, 1] : f32[(n + 1) floordiv 2, 4]
    %count = ten.size value=n * m : i64
    ten.return %both, %even, %count
  }
}
