// RUN: tenfold opt %s -p promote-to-stack | tenfold opt | filecheck %s

// Each row has its own part of the temporary %t. The caller sees %y, so that stays where it is.
// CHECK: kernel.parallel %i < n on_stack=[1] {
kernel.func @mirror(%x: f32[m * n], %t: f32[m * n], %y: f32[m * n]) {
  kernel.parallel %i < n {
    kernel.parallel %j < m {
      %v = kernel.load %x[{m} * %i + %j] : f32
      kernel.store %v, %t[{m} * %i + %j]
    }
    kernel.parallel %k < m {
      %w = kernel.load %t[{m} * %i - %k + {m - 1}] : f32
      kernel.store %w, %y[{m} * %i + %k]
    }
  }
}
kernel.program @main {
  %x = kernel.argument shape=[n, m] strides=[m, 1] : f32[m * n]
  %y = kernel.result shape=[n, m] strides=[m, 1] : f32[m * n]
  %t = kernel.alloc : f32[m * n]
  kernel.launch %x, %t, %y kernel="mirror"
}
