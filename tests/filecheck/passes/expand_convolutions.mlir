// RUN: tenfold opt %s -p expand-convolutions | filecheck %s
// RUN: tenfold opt %s -p expand-convolutions,fuse | filecheck %s --check-prefix=FUSED

// CHECK-LABEL: @output
// CHECK: ten.update {{.*}} starts=[0, 1, 0, 0] {{.*}} : f32[2, 18, 1, 8]
// CHECK-NEXT: ten.windows {{.*}} axes=[1] sizes=[3] strides=[1] dilations=[1] : f32[2, 16, 1, 8, 3]
// CHECK-NEXT: ten.contract {{.*}} : f32[1, 2, 16, 32]
// The product reads the windows from the padded input.
// FUSED: kernel.matmul {{.*}} < 1, {{.*}} < 32, {{.*}} < 32, {{.*}} < 24, {{.*}}[144 * ({{.*}} floordiv 16)
ten.func @output(%x: f32[2, 16, 1, 8], %w: f32[3, 8, 1, 32]) -> (f32[2, 16, 1, 32]) {
  %y = ten.convolve %x, %w gives="output" strides=[1] dilations=[1] pads=[1] : f32[2, 16, 1, 32]
  ten.return %y
}

// CHECK-LABEL: @kernel
// CHECK: ten.windows %x axes=[1] sizes=[3] strides=[2] dilations=[1] : f32[2, 8, 1, 8, 3]
// CHECK: ten.contract {{.*}} : f32[1, 3, 8, 32]
ten.func @kernel(%x: f32[2, 17, 1, 8], %y: f32[2, 8, 1, 32]) -> (f32[3, 8, 1, 32]) {
  %w = ten.convolve %x, %y gives="kernel" strides=[2] dilations=[1] pads=[0] : f32[3, 8, 1, 32]
  ten.return %w
}

// Two taps reach the even positions, and one the odd ones.
// CHECK-LABEL: @input
// CHECK: ten.windows {{.*}} sizes=[2] strides=[1] dilations=[1] : f32[2, 8, 1, 32, 2]
// CHECK: ten.contract
// CHECK: ten.windows {{.*}} sizes=[1] strides=[1] dilations=[1] : f32[2, 8, 1, 32, 1]
// CHECK: ten.contract
// CHECK-NOT: ten.contract
ten.func @input(%w: f32[3, 8, 1, 32], %y: f32[2, 8, 1, 32]) -> (f32[2, 16, 1, 8]) {
  %x = ten.convolve %w, %y gives="input" strides=[2] dilations=[1] pads=[0] : f32[2, 16, 1, 8]
  ten.return %x
}
