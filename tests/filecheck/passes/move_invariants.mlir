// RUN: tenfold opt %s -p move-invariants,dce | filecheck %s

// The exponential is computed once. The transposition and the constant go in, and need no memory.
// CHECK-LABEL: @both_ways
// CHECK-NEXT:  %[[EXP:.*]] = ten.exp %rate
// CHECK-NEXT:  ten.scan %x, %[[EXP]], %w length=10 carries=1
// CHECK-DAG:     ten.transpose
// CHECK-DAG:     ten.constant 0.5
// CHECK-NOT:     ten.exp
ten.func @both_ways(%x: f32[4, 4], %w: f32[4, 4], %rate: f32[4, 4]) -> (f32[4, 4]) {
  %half = ten.constant 0.5 : f32
  %wt = ten.transpose %w axes=[1, 0] : f32[4, 4]
  %y = ten.scan %x, %wt, %rate, %half length=10 carries=1 : f32[4, 4] (%a: f32[4, 4], %b: f32[4, 4], %r: f32[4, 4], %h: f32) {
    %e = ten.exp %r : f32[4, 4]
    %c = ten.multiply %a, %e : f32[4, 4]
    %d = ten.add %c, %b : f32[4, 4]
    %f = ten.multiply %d, %h : f32[4, 4]
    ten.return %f
  }
  ten.return %y
}
