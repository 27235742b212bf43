// RUN: tenfold opt %s -p gpu-parallelize | filecheck %s

// Each step adds a term to what the step before it stored.
// CHECK-LABEL: kernel.func @scan
// CHECK-NEXT:    [[SEED:%.*]] = kernel.load %y[0]
// CHECK-NEXT:    kernel.parallel [[I:%.*]] < 99 {
// CHECK-NEXT:      [[TERM:%.*]] = kernel.load %x{{\[}}[[I]] + 1]
// CHECK-NEXT:      [[SUM:%.*]] = gpu.inclusive_scan [[TERM]], [[SEED]] combine="add" : f32
// CHECK-NEXT:      kernel.store [[SUM]], %y{{\[}}[[I]] + 1]
kernel.func @scan(%x: f32[100], %y: f32[100]) {
  kernel.sequential %i < 99 {
    %before = kernel.load %y[%i] : f32
    %v = kernel.load %x[%i + 1] : f32
    %sum = ten.add %before, %v : f32
    kernel.store %sum, %y[%i + 1]
  }
}

// CHECK-LABEL: kernel.func @histogram
// CHECK-NEXT:    kernel.parallel
// CHECK-NOT:       kernel.load %sums
// CHECK:           gpu.atomic %v, %sums[%bin] combine="add"
kernel.func @histogram(%at: i64[9], %x: f32[9], %sums: f32[4]) {
  kernel.sequential %i < 9 {
    %raw = kernel.load %at[%i] : i64
    %bin = kernel.clamp %raw < 4
    %v = kernel.load %x[%i] : f32
    %old = kernel.load %sums[%bin] : f32
    %new = ten.add %old, %v : f32
    kernel.store %new, %sums[%bin]
  }
}

// No atomic multiplies.
// CHECK-LABEL: kernel.func @products
// CHECK-NEXT:    kernel.sequential
kernel.func @products(%at: i64[9], %x: f32[9], %y: f32[4]) {
  kernel.sequential %i < 9 {
    %raw = kernel.load %at[%i] : i64
    %bin = kernel.clamp %raw < 4
    %v = kernel.load %x[%i] : f32
    %old = kernel.load %y[%bin] : f32
    %new = ten.multiply %old, %v : f32
    kernel.store %new, %y[%bin]
  }
}

// The steps elect the last writer of each element, in a table that each launch allocates.
// CHECK-LABEL: kernel.func @assign
// CHECK-SAME:    %y: f32[4], [[WINNERS:%.*]]: i32[4])
// CHECK:           kernel.store {{%.*}}, [[WINNERS]][
// CHECK:           gpu.atomic {{%.*}}, [[WINNERS]][{{.*}}] combine="maximum"
// CHECK:           [[IS_LAST:%.*]] = ten.equal
// CHECK-NEXT:      kernel.store {{%.*}}, %y[{{.*}}] if [[IS_LAST]]
kernel.func @assign(%at: i64[9], %x: f32[9], %y: f32[4]) {
  kernel.sequential %i < 9 {
    %raw = kernel.load %at[%i] : i64
    %bin = kernel.clamp %raw < 4
    %v = kernel.load %x[%i] : f32
    kernel.store %v, %y[%bin]
  }
}

// CHECK-LABEL: kernel.program @main
// CHECK:         [[TABLE:%.*]] = kernel.alloc : i32[4]
// CHECK-NEXT:    kernel.launch %at, %x, %y, [[TABLE]] kernel="assign" offsets=[0, 0, 4, 0]
kernel.program @main {
  %at = kernel.argument shape=[9] strides=[1] : i64[9]
  %x = kernel.argument shape=[9] strides=[1] : f32[9]
  %y = kernel.argument shape=[8] strides=[1] : f32[8]
  kernel.launch %at, %x, %y kernel="assign" offsets=[0, 0, 4]
}
