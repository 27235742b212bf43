// RUN: tenfold opt %s | tenfold opt | filecheck %s
// RUN: tenfold opt %s --print-op-generic | tenfold opt | filecheck %s
// RUN: tenfold opt %s -t triton | filecheck %s --check-prefix=TRITON

// CHECK:      gpu.func @chunks(%x: f32[100], %y: f32[100], %total: f32[1]) warps=[1, 2] offsets=i32 {
// CHECK:        gpu.grid %p < 4 block=[1, 1] {
// CHECK-NEXT:     gpu.chunk %i < 100 block=[32, 8] size=32 {
// CHECK:            %sum = gpu.inclusive_scan %v, %zero combine="add" : f32
// CHECK:            gpu.atomic %v, %total[0] combine="add"
// The back end takes a schedule as it is written.
// TRITON:     # chunks: grid=4, num_warps=1
// TRITON:     tl.arange(0, 32)
gpu.func @chunks(%x: f32[100], %y: f32[100], %total: f32[1]) warps=[1, 2] offsets=i32 {
  %zero = ten.constant 0.0 : f32
  gpu.grid %p < 4 block=[1, 1] {
    gpu.chunk %i < 100 block=[32, 8] size=32 {
      %v = kernel.load %x[%i] : f32
      %sum = gpu.inclusive_scan %v, %zero combine="add" : f32
      kernel.store %sum, %y[%i]
      gpu.atomic %v, %total[0] combine="add"
    }
  }
}

// CHECK:      gpu.func @product(%x: f32[100], %y: f32[100]) warps=[2] stages=[3] {
// CHECK-NEXT:   gpu.matmul {{.*}} tile={{\[}}[16, 16, 16]] group=[1] tf32=true {
// TRITON:     # product: grid=1, num_warps=2
// TRITON:     input_precision="tf32"
gpu.func @product(%x: f32[100], %y: f32[100]) warps=[2] stages=[3] {
  gpu.matmul %b < 1, %i < 2, %j < 2, %k < 50, %sum = %x[50 * %i + %k] * %x[2 * %k + %j]
      tile=[[16, 16, 16]] group=[1] tf32=true {
    kernel.store %sum, %y[2 * %i + %j]
  }
}

// CHECK:      gpu.func @total(%x: f32[100], %y: f32[1]) warps=[1] plain_terms=2 {
// CHECK-NEXT:   %sum = gpu.tile %i < 100 reduce=["add"] block=[32] : f32 {
// TRITON:     # total: grid=1, num_warps=1
// TRITON:     for i_start in range(0, 100, 32):
// TRITON:       add_so_far, add_so_far_2 =
gpu.func @total(%x: f32[100], %y: f32[1]) warps=[1] plain_terms=2 {
  %sum = gpu.tile %i < 100 reduce=["add"] block=[32] : f32 {
    %v = kernel.load %x[%i] : f32
    kernel.yield %v
  }
  kernel.store %sum, %y[0]
}

kernel.program @main {
  %x = kernel.argument shape=[100] strides=[1] : f32[100]
  %total = kernel.argument shape=[] strides=[] : f32[1]
  %y = kernel.result shape=[100] strides=[1] : f32[100]
  kernel.launch %x, %y, %total kernel="chunks"
  kernel.launch %x, %y kernel="product"
  kernel.launch %x, %total kernel="total"
}
