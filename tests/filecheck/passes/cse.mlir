// RUN: tenfold opt %s -p cse | filecheck %s

// CHECK-LABEL: @equal_ops
// CHECK-NEXT: %a = ten.exp %x
// CHECK-NEXT: ten.return %a, %a
ten.func @equal_ops(%x: f32[4]) -> (f32[4], f32[4]) {
  %a = ten.exp %x : f32[4]
  %b = ten.exp %x : f32[4]
  ten.return %a, %b
}

// CHECK-LABEL: @constants_compare_by_type_and_bits
// CHECK: ten.return %zero, %minus_zero, %integer, %nan, %nan, %half, %double
ten.func @constants_compare_by_type_and_bits(%x: f32) -> (f32, f32, i32, f32, f32, f16, f64) {
  %zero = ten.constant 0.0 : f32
  %minus_zero = ten.constant -0.0 : f32
  %integer = ten.constant 0 : i32
  %nan = ten.constant nan : f32
  %again = ten.constant nan : f32
  %half = ten.cast %x : f16
  %double = ten.cast %x : f64
  ten.return %zero, %minus_zero, %integer, %nan, %again, %half, %double
}
