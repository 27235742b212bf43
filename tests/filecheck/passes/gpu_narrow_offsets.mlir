// RUN: tenfold opt %s -p gpu-narrow-offsets | filecheck %s

// CHECK: gpu.func @fits({{.*}}) warps=[4] offsets=i32 {
gpu.func @fits(%x: f32[1073741824]) warps=[4] {
  gpu.grid %i < 1073741824 block=[512] {
    %v = kernel.load %x[%i] : f32
  }
}

// A complex number is two floats in memory, which doubles its offset.
// CHECK: gpu.func @complex({{.*}}) warps=[4] {
gpu.func @complex(%x: c64[1073741824]) warps=[4] {
  gpu.grid %i < 1073741824 block=[512] {
    %v = kernel.load %x[%i] : c64
  }
}
