// RUN: tenfold opt %s -p gpu-split-kernels | filecheck %s
// RUN: tenfold opt %s -p 'gpu-split-kernels{worth-cutting=65536}' | filecheck %s --check-prefix=WHOLE

// The chunks of a split reduction get a launch of their own. What follows the sum runs with their merge.
// CHECK-LABEL: kernel.func @total_phase0
// CHECK-NEXT:    kernel.parallel {{%.*}} < 16 {
// CHECK-NEXT:      [[PARTIAL:%.*]] = kernel.chunk
// CHECK:           kernel.store [[PARTIAL]]
// CHECK-LABEL: kernel.func @total_phase1
// CHECK-NEXT:    [[SUM:%.*]] = kernel.parallel {{%.*}} < 16 reduce=["add"]
// CHECK:         ten.sqrt [[SUM]]
// WHOLE-NOT:   phase
// WHOLE:       kernel.launch %x, %y kernel="total"
kernel.func @total(%x: f32[65536], %y: f32[1]) {
  %partials = kernel.local : f32[16]
  kernel.parallel %c < 16 {
    %partial = kernel.chunk %i < 65536 reduce=["add"] size=4096 : f32 {
      %v = kernel.load %x[%i] : f32
      kernel.yield %v
    }
    kernel.store %partial, %partials[%c]
  }
  %sum = kernel.parallel %d < 16 reduce=["add"] : f32 {
    %w = kernel.load %partials[%d] : f32
    kernel.yield %w
  }
  %root = ten.sqrt %sum : f32
  kernel.store %root, %y[0]
}

// Reduce, then scan: the seed of each chunk is the total of those before it.
// CHECK-LABEL: kernel.func @scan_phase0
// CHECK:         kernel.chunk {{%.*}} < 65536 reduce=["add"] size=4096
// CHECK-LABEL: kernel.func @scan_phase1
// CHECK:         kernel.parallel {{%.*}} < 16 reduce=["add"]
// CHECK:         kernel.yield
// CHECK:         [[SEED:%.*]] = ten.select
// CHECK-NEXT:    kernel.chunk {{%.*}} < 65536 size=4096 {
// CHECK:           gpu.inclusive_scan {{%.*}}, [[SEED]]
kernel.func @scan(%x: f32[65536], %y: f32[65536]) {
  %zero = ten.constant 0.0 : f32
  kernel.parallel %i < 65536 {
    %v = kernel.load %x[%i] : f32
    %sum = gpu.inclusive_scan %v, %zero combine="add" : f32
    kernel.store %sum, %y[%i]
  }
}

// Its rows make enough programs.
// CHECK-LABEL: kernel.func @rows(
// CHECK-NOT:     kernel.chunk
kernel.func @rows(%x: f32[33554432], %y: f32[512]) {
  kernel.parallel %i < 512 {
    %sum = kernel.parallel %j < 65536 reduce=["add"] : f32 {
      %v = kernel.load %x[65536 * %i + %j] : f32
      kernel.yield %v
    }
    kernel.store %sum, %y[%i]
  }
}

// Each launch has its own partial sums, and each phase takes only the buffers that it uses.
// CHECK-LABEL: kernel.program @main
// CHECK:         [[FIRST:%.*]] = kernel.alloc : f32[16]
// CHECK-NEXT:    kernel.launch %x, [[FIRST]] kernel="total_phase0"{{$}}
// CHECK-NEXT:    kernel.launch %y, [[FIRST]] kernel="total_phase1"{{$}}
// CHECK-NEXT:    [[SECOND:%.*]] = kernel.alloc : f32[16]
// CHECK-NEXT:    kernel.launch %x, [[SECOND]] kernel="total_phase0" offsets=[65536, 0]
// CHECK-NEXT:    kernel.launch %y, [[SECOND]] kernel="total_phase1" offsets=[1, 0]
kernel.program @main {
  %x = kernel.argument shape=[2, 65536] strides=[65536, 1] : f32[131072]
  %y = kernel.result shape=[2] strides=[1] : f32[2]
  kernel.launch %x, %y kernel="total"
  kernel.launch %x, %y kernel="total" offsets=[65536, 1]
}
