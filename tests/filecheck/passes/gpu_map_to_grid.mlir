// RUN: tenfold opt %s -p gpu-map-to-grid | filecheck %s

// Each program can load the scale for itself. A reduction stays in one program.
// CHECK-LABEL: kernel.func @sums
// CHECK-NEXT:    gpu.grid %i < 4 {
// CHECK-NEXT:      kernel.load
// CHECK-NEXT:      gpu.grid %j < 5 {
// CHECK-NEXT:        kernel.parallel %k < 6 reduce=["add"]
kernel.func @sums(%x: f32[120], %scales: f32[4], %y: f32[20]) {
  kernel.parallel %i < 4 {
    %scale = kernel.load %scales[%i] : f32
    kernel.parallel %j < 5 {
      %sum = kernel.parallel %k < 6 reduce=["add"] : f32 {
        %v = kernel.load %x[30 * %i + 6 * %j + %k] : f32
        kernel.yield %v
      }
      %scaled = ten.multiply %sum, %scale : f32
      kernel.store %scaled, %y[5 * %i + %j]
    }
  }
}

// Another program might have overwritten the row's first element before this one reads it.
// CHECK-LABEL: kernel.func @in_place
// CHECK-NEXT:    gpu.grid %i < 4 {
// CHECK-NEXT:      kernel.load
// CHECK-NEXT:      kernel.parallel %j < 5 {
kernel.func @in_place(%x: f32[20]) {
  kernel.parallel %i < 4 {
    %first = kernel.load %x[5 * %i] : f32
    kernel.parallel %j < 5 {
      %v = kernel.load %x[5 * %i + %j] : f32
      %rest = ten.subtract %v, %first : f32
      kernel.store %rest, %x[5 * %i + %j]
    }
  }
}
