// RUN: tenfold opt %s -p fold-constants,dce | filecheck %s

// CHECK-LABEL: @folds_as_numpy_does
// CHECK-NEXT: ten.constant [44, 101] : u8[2]
// CHECK-NEXT: ten.constant -inf : f32
// CHECK-NEXT: ten.return
ten.func @folds_as_numpy_does() -> (u8[2], f32) {
  %a = ten.constant [200, 1] : u8[2]
  %b = ten.constant 100 : u8
  %wrapped = ten.add %a, %b : u8[2]
  %zero = ten.constant 0.0 : f32
  %log = ten.log %zero : f32
  ten.return %wrapped, %log
}

// CHECK-LABEL: @grows_nothing_and_raises_nothing
// CHECK: ten.broadcast
// CHECK: ten.check
ten.func @grows_nothing_and_raises_nothing() -> (f32[1000]) {
  %one = ten.constant 1.0 : f32
  %ones = ten.broadcast %one : f32[1000]
  %no = ten.constant false : bool
  ten.check %no error="ValueError" message="at run time"
  ten.return %ones
}
