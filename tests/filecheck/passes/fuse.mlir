// RUN: tenfold opt %s --split-input-file -p fuse --cpu avx2 | filecheck %s

// A softmax is one row kernel. It computes each exponential once, and keeps the row on the stack.
// CHECK-LABEL: kernel.func
// CHECK:      kernel.parallel %[[I:[0-9]+]] < 64 {
// CHECK-NEXT:   %[[ROW:[0-9]+]] = kernel.local : f32[128]
// CHECK-NEXT:   kernel.parallel %{{[0-9]+}} < 128 reduce=["maximum"]
// CHECK:        kernel.parallel %[[J:[0-9]+]] < 128 reduce=["add"]
// CHECK:          %[[E:[0-9]+]] = ten.exp
// CHECK-NEXT:     kernel.store %[[E]], %[[ROW]][%[[J]]]
// CHECK-NEXT:     kernel.yield %[[E]]
// CHECK-NOT:    ten.exp
// CHECK:      kernel.program @softmax
// CHECK-NOT:    kernel.alloc
// CHECK:        kernel.launch
// CHECK-NOT:    kernel.launch
ten.func @softmax(%x: f32[64, 128]) -> (f32[64, 128]) {
  %max = ten.reduce %x combine="maximum" axes=[1] : f32[64]
  %wide_max = ten.broadcast %max axes=[0] : f32[64, 128]
  %shifted = ten.subtract %x, %wide_max : f32[64, 128]
  %e = ten.exp %shifted : f32[64, 128]
  %sum = ten.reduce %e combine="add" axes=[1] : f32[64]
  %wide_sum = ten.broadcast %sum axes=[0] : f32[64, 128]
  %y = ten.divide %e, %wide_sum : f32[64, 128]
  ten.return %y
}
// -----
// Views are index expressions. The loop splits so that none of them divides.
// CHECK-LABEL: kernel.func
// CHECK-NEXT:   kernel.parallel %[[I:[0-9]+]] < 6 {
// CHECK-NEXT:     kernel.parallel %[[J:[0-9]+]] < 4 {
// CHECK-NEXT:       kernel.load %{{[0-9]+}}[6 * %[[J]] - %[[I]] + 5]
// CHECK:      kernel.program @views
ten.func @views(%x: f32[4, 6]) -> (f32[24]) {
  %a = ten.slice %x starts=[0, 5] steps=[1, -1] : f32[4, 6]
  %b = ten.transpose %a axes=[1, 0] : f32[6, 4]
  %c = ten.reshape %b : f32[24]
  ten.return %c
}
// -----
// Several outputs and sibling reductions share one pass, and one load.
// CHECK-LABEL: kernel.func
// CHECK:        kernel.chunk %{{[0-9]+}} < 100000 reduce=["add", "maximum"]
// CHECK-NEXT:     kernel.load
// CHECK-NOT:      kernel.load
// CHECK:        kernel.parallel %{{[0-9]+}} < 44 reduce=["add", "maximum"]
// CHECK:      kernel.program @siblings
ten.func @siblings(%x: f32[100000]) -> (f32[100000], f32, f32) {
  %y = ten.exp %x : f32[100000]
  %sum = ten.reduce %y combine="add" axes=[0] : f32
  %max = ten.reduce %x combine="maximum" axes=[0] : f32
  ten.return %y, %sum, %max
}
// -----
// What follows a matrix product is its epilogue, and a transposed operand is read where it lies.
// CHECK-LABEL: kernel.func
// CHECK-NEXT:   kernel.matmul %{{[0-9]+}} < 1, %[[I:[0-9]+]] < 32, %[[J:[0-9]+]] < 64, %[[K:[0-9]+]] < 16, %[[SUM:[0-9]+]] = %{{[0-9]+}}[16 * %[[I]] + %[[K]]] * %{{[0-9]+}}[16 * %[[J]] + %[[K]]] {
// CHECK-NEXT:     %[[BIAS:[0-9]+]] = kernel.load %{{[0-9]+}}[%[[J]]]
// CHECK-NEXT:     ten.add %[[SUM]], %[[BIAS]]
// CHECK-NEXT:     ten.tanh
// CHECK-NEXT:     kernel.store
// CHECK-NEXT:   }
ten.func @epilogue(%x: f32[32, 16], %w: f32[64, 16], %bias: f32[64]) -> (f32[32, 64]) {
  %wt = ten.transpose %w axes=[1, 0] : f32[16, 64]
  %a = ten.contract %x, %wt over=[[1, 0]] : f32[32, 64]
  %b = ten.add %a, %bias : f32[32, 64]
  %c = ten.tanh %b : f32[32, 64]
  ten.return %c
}
// -----
// An update of an argument touches its window alone.
// CHECK-LABEL: kernel.program @in_place
// CHECK-NEXT:   %[[X:[0-9]+]] = kernel.argument shape=[1000, 8]
// CHECK-NEXT:   kernel.launch %[[X]] kernel="kernel0" offsets=[24]
// CHECK-NEXT: }
ten.func @in_place(%x: f32[1000, 8]) -> (f32[1000, 8] into=0) {
  %row = ten.slice %x starts=[3, 0] steps=[1, 1] : f32[1, 8]
  %new = ten.negative %row : f32[1, 8]
  %y = ten.update %x, %new starts=[3, 0] steps=[1, 1] : f32[1000, 8]
  ten.return %y
}
// -----
// Equal kernels are written once.
// CHECK-LABEL: kernel.func @kernel0
// CHECK-NOT:  kernel.func
// CHECK:      kernel.program @repeats
// CHECK-COUNT-2: kernel="kernel0"
ten.func @repeats(%x: f32[32, 32], %w: f32[32, 32]) -> (f32[32, 32]) {
  %a = ten.contract %x, %w over=[[1, 0]] : f32[32, 32]
  %b = ten.contract %a, %w over=[[1, 0]] : f32[32, 32]
  ten.return %b
}
