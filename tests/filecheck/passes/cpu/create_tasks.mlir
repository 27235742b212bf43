// RUN: tenfold opt %s -p create-tasks | tenfold opt | filecheck %s
// RUN: tenfold opt %s -p 'create-tasks{grain=1000000}' | filecheck %s --check-prefix COARSE

// COARSE-NOT: tasks=
kernel.func @fill(%x: f32[80000]) work=201000 {
  %zero = ten.constant 0.0 : f32
  // CHECK: %i < 80000 lanes=8 work=100000 tasks=[10] chunk=1000 {
  kernel.parallel %i < 80000 lanes=8 work=100000 {
    kernel.store %zero, %x[%i]
  }
  // Two steps are too few, so the loop inside is cut too.
  // CHECK: %j < 2 work=100000 tasks=[2, 5] chunk=1000 {
  kernel.parallel %j < 2 work=100000 {
    kernel.parallel %k < 40000 lanes=8 {
      kernel.store %zero, %x[40000 * %j + %k]
    }
  }
  // Tasks share no reduction: that takes `split-reductions`.
  // CHECK: %m < 80000 reduce=["add"] work=100000 : f32 {
  %sum = kernel.parallel %m < 80000 reduce=["add"] work=100000 : f32 {
    kernel.yield %zero
  }
  // CHECK: %l < 800 work=1000 {
  kernel.parallel %l < 800 work=1000 {
    kernel.store %zero, %x[%l]
  }
}
