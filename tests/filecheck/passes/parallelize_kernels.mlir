// RUN: tenfold opt %s -p parallelize-kernels | filecheck %s

// CHECK-LABEL: kernel.func @rows
// CHECK-NEXT: kernel.parallel %i < 4 {
// CHECK-NEXT: kernel.for %j < 7 {
kernel.func @rows(%x: f32[32]) {
  kernel.for %i < 4 {
    kernel.for %j < 7 {
      %v = kernel.load %x[8 * %i + %j] : f32
      kernel.store %v, %x[8 * %i + %j + 1]
    }
  }
}

// CHECK-LABEL: kernel.func @columns
// CHECK-NEXT: kernel.parallel %i < 4 {
kernel.func @columns(%x: f32[8], %y: f32[32]) {
  kernel.for %i < 4 {
    kernel.for %j < 8 {
      %v = kernel.load %x[%j] : f32
      kernel.store %v, %y[%i + 4 * %j]
    }
  }
}

// A row's last store is the next row's first load.
// CHECK-LABEL: kernel.func @rows_that_touch
// CHECK-NEXT: kernel.for %i < 4 {
kernel.func @rows_that_touch(%x: f32[33]) {
  kernel.for %i < 4 {
    kernel.for %j < 8 {
      %v = kernel.load %x[8 * %i + %j] : f32
      kernel.store %v, %x[8 * %i + %j + 1]
    }
  }
}
