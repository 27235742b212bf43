// RUN: tenfold opt %s -p pair-steps | filecheck %s

// CHECK-LABEL: @reads_elsewhere
// CHECK:      [[LEFT:%\w+]], [[COUNT:%\w+]], [[DATA:%\w+]] = ten.while {{.*}} carries=3
// CHECK:        ten.transpose
// CHECK:        ten.transpose
// CHECK:        ten.bitwise_and
// CHECK:      ten.while [[LEFT]], [[COUNT]], [[DATA]], %steps carries=2
ten.func @reads_elsewhere(%start: bool, %first: i64, %x: f32[100, 100], %steps: i64) -> (f32[100, 100]) {
  %last, %y = ten.while %start, %first, %x, %steps carries=2 : i64, f32[100, 100] (%i: i64, %u: f32[100, 100], %n: i64) {
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    %more = ten.less %next, %n : bool
    %t = ten.transpose %u axes=[1, 0] : f32[100, 100]
    %v = ten.add %u, %t : f32[100, 100]
    ten.return %more, %next, %v
  }
  ten.return %y
}

// CHECK-LABEL: @works_in_place
// CHECK:     ten.while
// CHECK-NOT: ten.while
ten.func @works_in_place(%start: bool, %first: i64, %x: f32[100, 100], %steps: i64) -> (f32[100, 100]) {
  %last, %y = ten.while %start, %first, %x, %steps carries=2 : i64, f32[100, 100] (%i: i64, %u: f32[100, 100], %n: i64) {
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    %more = ten.less %next, %n : bool
    %v = ten.add %u, %u : f32[100, 100]
    ten.return %more, %next, %v
  }
  ten.return %y
}
