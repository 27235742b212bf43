// RUN: tenfold opt %s -p gpu-split-k | filecheck %s
// RUN: tenfold opt %s -p 'gpu-split-k{shallowest-piece=1024}' | filecheck %s --check-prefix=WHOLE

// One tile, and a depth of four pieces. The epilogue follows their sum.
// CHECK-LABEL: kernel.func @deep_phase0
// CHECK-SAME:    [[PARTIALS:%[a-z0-9_]+]]: f32[256])
// CHECK-NEXT:    gpu.matmul {{.*}} piece=512 {
// CHECK-NEXT:      kernel.store {{%.*}}, [[PARTIALS]][64 * ({{%.*}} floordiv 512) + 8 *
// CHECK-LABEL: kernel.func @deep_phase1
// CHECK:         [[SUM:%.*]] = kernel.parallel {{%.*}} < 4 reduce=["add"]
// CHECK:         ten.tanh [[SUM]]
// WHOLE-NOT:   phase
// WHOLE:       kernel.launch %a, %w, %y kernel="deep"
kernel.func @deep(%a: f32[16384], %w: f32[16384], %y: f32[64]) {
  kernel.matmul %b < 1, %i < 8, %j < 8, %k < 2048, %sum = %a[2048 * %i + %k] * %w[8 * %k + %j] {
    %t = ten.tanh %sum : f32
    kernel.store %t, %y[8 * %i + %j]
  }
}

// Its tiles fill the GPU already.
// CHECK-LABEL: kernel.func @wide(
// CHECK-NEXT:    kernel.matmul
kernel.func @wide(%a: f32[4194304], %y: f32[4194304]) {
  kernel.matmul %b < 1, %i < 2048, %j < 2048, %k < 2048, %sum = %a[2048 * %i + %k] * %a[2048 * %k + %j] {
    kernel.store %sum, %y[2048 * %i + %j]
  }
}

// CHECK-LABEL: kernel.program @main
// CHECK:         [[SCRATCH:%.*]] = kernel.alloc : f32[256]
// CHECK-NEXT:    kernel.launch %a, %w, [[SCRATCH]] kernel="deep_phase0"
// CHECK-NEXT:    kernel.launch %y, [[SCRATCH]] kernel="deep_phase1"
kernel.program @main {
  %a = kernel.argument shape=[8, 2048] strides=[2048, 1] : f32[16384]
  %w = kernel.argument shape=[2048, 8] strides=[8, 1] : f32[16384]
  %y = kernel.result shape=[8, 8] strides=[8, 1] : f32[64]
  kernel.launch %a, %w, %y kernel="deep"
}
