// RUN: tenfold opt %s -p inline-calls | filecheck %s
// RUN: tenfold opt %s -p 'inline-calls{early=true}' | filecheck %s --check-prefix=EARLY

// CHECK-NOT: private
// EARLY-NOT: @product
ten.func private @product(%a: f32[4], %b: f32) -> (f32[4], f32[4]) {
  %e = ten.exp %a : f32[4]
  %p = ten.multiply %e, %b : f32[4]
  %s = ten.sin %p : f32[4]
  ten.return %p, %s
}

// EARLY: ten.func private @layer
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

// The calls share their `exp`, the product by one goes, and so does the result that nobody uses.
// CHECK-LABEL: @seams
// CHECK-NEXT: [[E:%.*]] = ten.exp %x
// CHECK-NEXT: [[P:%.*]] = ten.multiply [[E]], %k
// CHECK-NEXT: ten.return [[P]], [[E]]
// EARLY-LABEL: @seams
// EARLY-NOT: ten.call
ten.func @seams(%x: f32[4], %k: f32) -> (f32[4], f32[4]) {
  %one = ten.constant 1.0 : f32
  %y, %dead = ten.call @product(%x, %k) : f32[4], f32[4]
  %z, %also_dead = ten.call @product(%x, %one) : f32[4], f32[4]
  ten.return %y, %z
}

// CHECK-LABEL: @large_and_often
// CHECK-NOT: ten.call
// EARLY-LABEL: @large_and_often
// EARLY-COUNT-9: ten.call @layer
ten.func @large_and_often(%x: f32[4], %w: f32[4]) -> (f32[4]) {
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

// EARLY-LABEL: @in_a_loop
// EARLY-NOT: ten.call
ten.func @in_a_loop(%u: f32[4], %v: f32[4]) -> (f32[4]) {
  %y = ten.scan %u, %v length=5 carries=1 : f32[4] (%x: f32[4], %w: f32[4]) {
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
  ten.return %y
}

ten.func private @bounded(%i: i64) -> () {
  %size = ten.constant 8 : i64
  %ok = ten.less %i, %size : bool
  ten.check %ok error="IndexError" message="out of bounds"
  ten.return
}

// CHECK-LABEL: @ranges_reach_into_the_callee
// CHECK-NEXT: ten.return
ten.func @ranges_reach_into_the_callee(%n: i64) -> () {
  %seven = ten.constant 7 : i64
  %i = ten.bitwise_and %n, %seven : i64
  ten.call @bounded(%i)
  ten.return
}
