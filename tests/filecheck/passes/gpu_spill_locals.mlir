// RUN: tenfold opt %s -p gpu-spill-locals | filecheck %s
// RUN: tenfold opt %s -p 'gpu-spill-locals{warp=1}' | filecheck %s --check-prefix=TINY
// RUN: not tenfold opt %s -p gpu-map-to-grid,gpu-tile 2>&1 | filecheck %s --check-prefix=WITHOUT

// CHECK-LABEL: kernel.func @short
// CHECK:         %row = kernel.local : f32[1000]
// TINY-NOT:      kernel.local
// TINY:        kernel.program
kernel.func @short(%x: f32[512000], %y: f32[512000]) {
  kernel.parallel %i < 512 {
    %row = kernel.local : f32[1000]
    %sum = kernel.parallel %j < 1000 reduce=["add"] : f32 {
      %v = kernel.load %x[1000 * %i + %j] : f32
      %e = ten.exp %v : f32
      kernel.store %e, %row[%j]
      kernel.yield %e
    }
    kernel.parallel %k < 1000 {
      %kept = kernel.load %row[%k] : f32
      %share = ten.divide %kept, %sum : f32
      kernel.store %share, %y[1000 * %i + %k]
    }
  }
}

// CHECK-LABEL: kernel.func @long
// CHECK-SAME:    [[ROWS:%[0-9]+]]: f32[25600000])
// CHECK-NOT:     kernel.local
// CHECK:         kernel.store {{%.*}}, [[ROWS]][50000 * %i + %j]
// CHECK:         kernel.load [[ROWS]][50000 * %i + %k]
// WITHOUT:     cannot keep a local of @long in registers: run gpu-spill-locals
kernel.func @long(%x: f32[25600000], %y: f32[25600000]) {
  kernel.parallel %i < 512 {
    %row = kernel.local : f32[50000]
    %sum = kernel.parallel %j < 50000 reduce=["add"] : f32 {
      %v = kernel.load %x[50000 * %i + %j] : f32
      %e = ten.exp %v : f32
      kernel.store %e, %row[%j]
      kernel.yield %e
    }
    kernel.parallel %k < 50000 {
      %kept = kernel.load %row[%k] : f32
      %share = ten.divide %kept, %sum : f32
      kernel.store %share, %y[50000 * %i + %k]
    }
  }
}

// CHECK-LABEL: kernel.program @main
// CHECK:         [[SCRATCH:%.*]] = kernel.alloc : f32[25600000]
// CHECK-NEXT:    kernel.launch %x, %y, [[SCRATCH]] kernel="long"
kernel.program @main {
  %x = kernel.argument shape=[512, 50000] strides=[50000, 1] : f32[25600000]
  %y = kernel.result shape=[512, 50000] strides=[50000, 1] : f32[25600000]
  kernel.launch %x, %y kernel="long"
}
