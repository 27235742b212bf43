// RUN: tenfold opt %s -p simplify,dce | filecheck %s

// CHECK-LABEL: @exact
// CHECK-NEXT: %[[QUARTER:.*]] = ten.constant 0.25 : f32
// CHECK-NEXT: %[[Y:.*]] = ten.multiply %x, %[[QUARTER]]
// CHECK-NEXT: ten.return %[[Y]]
ten.func @exact(%x: f32[8]) -> (f32[8]) {
  %one = ten.constant 1.0 : f32
  %minus_zero = ten.constant -0.0 : f32
  %four = ten.constant 4.0 : f32
  %a = ten.multiply %one, %x : f32[8]
  %b = ten.add %a, %minus_zero : f32[8]
  %c = ten.negative %b : f32[8]
  %d = ten.negative %c : f32[8]
  %e = ten.cast %d : f64[8]
  %f = ten.cast %e : f32[8]
  %g = ten.divide %f, %four : f32[8]
  ten.return %g
}

// Each of these would change inf, NaN, -0.0 or a rounding.
// CHECK-LABEL: @inexact
// CHECK: ten.add
// CHECK-NEXT: ten.multiply
// CHECK-NEXT: ten.subtract
// CHECK-NEXT: ten.divide
// CHECK-NEXT: ten.cast %{{.*}} : f16[8]
// CHECK-NEXT: ten.cast %{{.*}} : f32[8]
ten.func @inexact(%x: f32[8]) -> (f32[8]) {
  %zero = ten.constant 0.0 : f32
  %three = ten.constant 3.0 : f32
  %a = ten.add %x, %zero : f32[8]
  %b = ten.multiply %a, %zero : f32[8]
  %c = ten.subtract %b, %b : f32[8]
  %d = ten.divide %c, %three : f32[8]
  %e = ten.cast %d : f16[8]
  %f = ten.cast %e : f32[8]
  ten.return %f
}

// `x[2:5] += 1` writes the window, reads it back and assigns it again.
// CHECK-LABEL: @windows
// CHECK-NEXT: %[[ONCE:.*]] = ten.update %x, %new starts=[2]
// CHECK-NEXT: ten.return %[[ONCE]]
ten.func @windows(%x: f32[8], %new: f32[3]) -> (f32[8]) {
  %a = ten.update %x, %new starts=[2] steps=[1] : f32[8]
  %b = ten.slice %a starts=[2] steps=[1] : f32[3]
  %c = ten.update %a, %b starts=[2] steps=[1] : f32[8]
  ten.return %c
}

// CHECK-LABEL: @views
// CHECK-NEXT: ten.slice %x starts=[8, 1] steps=[-2, 1] : f32[3, 2]
// CHECK-NEXT: ten.return
ten.func @views(%x: f32[10, 4]) -> (f32[3, 2]) {
  %a = ten.transpose %x axes=[1, 0] : f32[4, 10]
  %b = ten.transpose %a axes=[1, 0] : f32[10, 4]
  %c = ten.slice %b starts=[9, 0] steps=[-1, 1] : f32[10, 4]
  %d = ten.slice %c starts=[1, 1] steps=[2, 1] : f32[3, 2]
  ten.return %d
}

// CHECK-LABEL: @trivial_branches
// CHECK-NOT: ten.cond
// CHECK:     ten.select
ten.func @trivial_branches(%which: i64, %x: f32) -> (f32) {
  %y = ten.cond %which, %x : f32 (%a: f32) {
    ten.return %a
  } (%b: f32) {
    %c = ten.negative %b : f32
    ten.return %c
  }
  ten.return %y
}

// CHECK-LABEL: @rotation
// CHECK-NEXT: ten.broadcast %x axes=[0, 2] : f32[4, 2, 10]
// CHECK-NEXT: ten.reshape {{.*}} : f32[4, 20]
// CHECK-NEXT: ten.slice {{.*}} starts=[0, 7] steps=[1, 1] : f32[4, 10]
// CHECK-NEXT: ten.return
ten.func @rotation(%x: f32[4, 10]) -> (f32[4, 10]) {
  %tail = ten.slice %x starts=[0, 7] steps=[1, 1] : f32[4, 3]
  %head = ten.slice %x starts=[0, 0] steps=[1, 1] : f32[4, 7]
  %y = ten.concatenate %tail, %head axis=1 : f32[4, 10]
  ten.return %y
}

// CHECK-LABEL: @only_wanted_sums_are_computed
// CHECK: ten.slice %x starts=[0, 2] steps=[1, 3] : f32[4, 2]
// CHECK-NEXT: ten.reduce {{.*}} axes=[0] : f32[2]
ten.func @only_wanted_sums_are_computed(%x: f32[4, 8]) -> (f32[2]) {
  %sums = ten.reduce %x combine="add" axes=[0] : f32[8]
  %some = ten.slice %sums starts=[2] steps=[3] : f32[2]
  ten.return %some
}

// CHECK-LABEL: @all_of_one_value
// CHECK-NOT: ten.reduce
// CHECK:     ten.return
ten.func @all_of_one_value() -> (bool) {
  %true = ten.constant true : bool
  %each = ten.broadcast %true axes=[] : bool[1000]
  %all = ten.reduce %each combine="bitwise_and" axes=[0] : bool
  ten.return %all
}
