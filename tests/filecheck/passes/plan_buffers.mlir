// RUN: tenfold opt %s -p plan-buffers | filecheck %s

kernel.func @copy(%from: f32[100], %to: f32[100]) {
  kernel.parallel %i < 100 {
    %v = kernel.load %from[%i] : f32
    kernel.store %v, %to[%i]
  }
}

// The third temporary takes the first one's place. Offsets are multiples of 64.
// CHECK: %a = kernel.alloc offset=0
// CHECK: %b = kernel.alloc offset=448
// CHECK: %c = kernel.alloc offset=0
kernel.program @main {
  %x = kernel.argument shape=[100] strides=[1] : f32[100]
  %a = kernel.alloc : f32[100]
  %b = kernel.alloc : f32[100]
  %c = kernel.alloc : f32[100]
  kernel.launch %x, %a kernel="copy"
  kernel.launch %a, %b kernel="copy"
  kernel.launch %b, %c kernel="copy"
  kernel.launch %c, %x kernel="copy"
}
