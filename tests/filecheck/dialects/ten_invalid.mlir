// RUN: tenfold opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: ten.add: operands could not be broadcast together with shapes (3,) (4,)
ten.func @f(%a: f32[3], %b: f32[4]) -> () {
  %c = ten.add %a, %b : f32[4]
  ten.return
}
// -----
// CHECK: ten.add: operands differ in dtype: f32, f64
ten.func @f(%a: f32[3], %b: f64[3]) -> () {
  %c = ten.add %a, %b : f64[3]
  ten.return
}
// -----
// CHECK: ten.exp: exp is not defined on i32
ten.func @f(%a: i32[3]) -> () {
  %b = ten.exp %a : i32[3]
  ten.return
}
// -----
// CHECK: ten.reduce: the result is f32[3], not f32[2]
ten.func @f(%a: f32[2, 3]) -> () {
  %b = ten.reduce %a combine="add" axes=[0] : f32[2]
  ten.return
}
// -----
// CHECK: ten.slice: the window leaves the array
ten.func @f(%a: f32[4]) -> () {
  %b = ten.slice %a starts=[2] steps=[1] : f32[3]
  ten.return
}
// -----
// CHECK: ten.transpose needs the parameter 'axes'
ten.func @f(%a: f32[4]) -> () {
  %b = ten.transpose %a : f32[4]
  ten.return
}
// -----
// CHECK: this constant is not a valid u8
ten.func @f() -> () {
  %a = ten.constant 300 : u8
  ten.return
}
// -----
// CHECK: the function returns (f32[4]), not what it declares
ten.func @f(%a: f32[4]) -> (f32[5]) {
  ten.return %a
}
// -----
// CHECK: ten.func: a result must fit its argument
ten.func @f(%a: f32[4], %b: f32[5]) -> (f32[4] into=1) {
  ten.return %a
}
// -----
// CHECK: ten.negative uses a value that is not defined before it
ten.func @f(%a: f32[4]) -> () {
  %b = "ten.negative"(%c) : (!ten.array<f32[4]>) -> !ten.array<f32[4]>
  %c = ten.negative %a : f32[4]
  ten.return
}
// -----
// CHECK: ten.call: no private function @f stands before this one
ten.func private @f() -> () {
  ten.call @f()
  ten.return
}
// -----
// CHECK: ten.call: the operands of @g must be (f32), not (f64)
ten.func private @g(%a: f32) -> () {
  ten.return
}
ten.func @f(%a: f64) -> () {
  ten.call @g(%a)
  ten.return
}
// -----
// CHECK: ten.func: @g is defined twice
ten.func private @g() -> () {
  ten.return
}
ten.func private @g() -> () {
  ten.return
}
// -----
// CHECK: ten.func: a private function has no strides and no `into`
ten.func private @g(%a: f32) -> (f32 into=0) {
  ten.return %a
}
// -----
// CHECK: ten.func: a private function has no frame state
ten.func private @g(%a: f32) -> () {
  ten.frame_state %a into=[none] state=0
  ten.return
}
