// RUN: tenfold opt %s -p unroll-loops | filecheck %s
// RUN: tenfold opt %s -p 'unroll-loops{most-steps=3}' | filecheck %s --check-prefix FEWER

// Steps count, not iterations.
// CHECK: kernel.parallel %i < 32 lanes=8 unroll=true {
// CHECK: kernel.parallel %j < 32 {
// FEWER-NOT: unroll
kernel.func @fill(%x: f32[32]) {
  %zero = ten.constant 0.0 : f32
  kernel.parallel %i < 32 lanes=8 {
    kernel.store %zero, %x[%i]
  }
  kernel.parallel %j < 32 {
    kernel.store %zero, %x[%j]
  }
}
