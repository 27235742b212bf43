// RUN: tenfold opt %s -p legalize,fuse | filecheck %s

// The array is the loop's carry and then a branch's operand, and is never copied.
// CHECK-LABEL: kernel.program @in_place
// CHECK-NEXT:  kernel.argument shape=[1000] strides=[1] : f32[1000]
// CHECK-NOT:   f32[1000]
// CHECK:       kernel.while
// CHECK-NOT:   f32[1000]
// CHECK:         kernel.switch
// CHECK-NOT:   f32[1000]
ten.func @in_place(%x: f32[1000], %at: i64[7]) -> (f32[1000] into=0) {
  %y = ten.scan %x, %at length=7 carries=1 sequences=1 : f32[1000] (%a: f32[1000], %i: i64) {
    %next = ten.cond %i, %a, %i : f32[1000] (%same: f32[1000], %unused: i64) {
      ten.return %same
    } (%b: f32[1000], %j: i64) {
      %zero = ten.constant [0.0] : f32[1]
      %c = ten.update %b, %zero, %j starts=[0] steps=[1] moving=[0] : f32[1000]
      ten.return %c
    }
    ten.return %next
  }
  ten.return %y
}
