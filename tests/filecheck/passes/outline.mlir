// RUN: tenfold opt %s -p inline,outline | filecheck %s

// `inline` writes the runs out, and `outline` finds them again.
ten.func private @layer(%a: f32[4], %w: f32[4]) -> (f32[4]) {
  %two = ten.constant 2.0 : f32
  %0 = ten.multiply %a, %w : f32[4]
  %1 = ten.exp %0 : f32[4]
  %2 = ten.add %1, %a : f32[4]
  %3 = ten.subtract %2, %two : f32[4]
  %4 = ten.negative %3 : f32[4]
  %5 = ten.add %4, %two : f32[4]
  %6 = ten.negative %5 : f32[4]
  %7 = ten.add %6, %two : f32[4]
  %8 = ten.negative %7 : f32[4]
  %9 = ten.add %8, %two : f32[4]
  %10 = ten.negative %9 : f32[4]
  %11 = ten.add %10, %two : f32[4]
  %12 = ten.negative %11 : f32[4]
  ten.return %12
}

// CHECK: ten.func private @outlined([[A:%.*]]: f32[4], [[W:%.*]]: f32[4]) -> (f32[4]) {
// CHECK-NEXT: ten.multiply [[A]], [[W]]
// CHECK: ten.constant 2.0
// CHECK-LABEL: ten.func @many_runs
// CHECK-NEXT: [[Y:%.*]] = ten.call @outlined(%x, %w)
// CHECK-NEXT: ten.call @outlined([[Y]], %w)
// CHECK-COUNT-7: ten.call @outlined
// CHECK-NEXT: ten.return
ten.func @many_runs(%x: f32[4], %w: f32[4]) -> (f32[4]) {
  %y1 = ten.call @layer(%x, %w) : f32[4]
  %y2 = ten.call @layer(%y1, %w) : f32[4]
  %y3 = ten.call @layer(%y2, %w) : f32[4]
  %y4 = ten.call @layer(%y3, %w) : f32[4]
  %y5 = ten.call @layer(%y4, %w) : f32[4]
  %y6 = ten.call @layer(%y5, %w) : f32[4]
  %y7 = ten.call @layer(%y6, %w) : f32[4]
  %y8 = ten.call @layer(%y7, %w) : f32[4]
  %y9 = ten.call @layer(%y8, %w) : f32[4]
  ten.return %y9
}

// CHECK-LABEL: ten.func @too_few_runs
// CHECK-NOT: ten.call
ten.func @too_few_runs(%x: f32[4], %w: f32[4]) -> (f32[4]) {
  %y1 = ten.call @layer(%x, %w) : f32[4]
  %y2 = ten.call @layer(%y1, %w) : f32[4]
  ten.return %y2
}
