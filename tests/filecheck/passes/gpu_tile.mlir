// RUN: tenfold opt %s -p gpu-tile | filecheck %s
// RUN: tenfold opt %s -p 'gpu-tile{warp=1 most-warps=1}' | filecheck %s --check-prefix=TINY
// RUN: not tenfold opt %s -p 'gpu-tile{warp=3}' 2>&1 | filecheck %s --check-prefix=OPTION

// OPTION: warp and most_warps must be powers of two

// A row is one tile. The candidates are two rows a program, and half and twice the warps.
// CHECK-LABEL: gpu.func @sums
// CHECK-SAME:    warps=[4, 8, 2, 8] plain_terms=16 {
// CHECK-NEXT:    gpu.grid %i < 4096 block=[1, 2, 1, 1] {
// CHECK-NEXT:      gpu.tile %j < 1000 reduce=["add"] block=[1024, 1024, 1024, 1024]
// TINY:            gpu.tile %j < 1000 reduce=["add"] block=[64,
kernel.func @sums(%x: f32[4096000], %y: f32[4096]) {
  gpu.grid %i < 4096 {
    %sum = kernel.parallel %j < 1000 reduce=["add"] : f32 {
      %v = kernel.load %x[1000 * %i + %j] : f32
      kernel.yield %v
    }
    kernel.store %sum, %y[%i]
  }
}

// Both the load and the store get whole cache lines.
// CHECK-LABEL: gpu.func @transpose
// CHECK-NEXT:    gpu.grid %i < 1024 block=[32,
// CHECK-NEXT:      gpu.grid %j < 1024 block=[32,
kernel.func @transpose(%x: f32[1048576], %y: f32[1048576]) {
  gpu.grid %i < 1024 {
    gpu.grid %j < 1024 {
      %v = kernel.load %x[1024 * %j + %i] : f32
      kernel.store %v, %y[1024 * %i + %j]
    }
  }
}

// The largest tile would make only 64 programs, so it comes second.
// CHECK-LABEL: gpu.func @product
// CHECK-SAME:    warps=[4, 8, 2] stages=[3, 3, 3] {
// CHECK-NEXT:    gpu.matmul
// CHECK-SAME:      tile={{\[}}[64, 64, 16], [128, 64, 16], [32, 32, 16]] group=[8, 8, 8] sum_depth=256 {
kernel.func @product(%a: f32[4194304], %w: f32[2097152], %y: f32[524288]) {
  kernel.matmul %b < 1, %i < 1024, %j < 512, %k < 4096, %sum = %a[4096 * %i + %k] * %w[512 * %k + %j] {
    kernel.store %sum, %y[512 * %i + %j]
  }
}
