// RUN: tenfold opt %s -p carry-recurrences,dce | filecheck %s

// CHECK-LABEL: @second_order
// CHECK: ten.scan {{.*}} carries=4
// CHECK-SAME: (%b: f64[1], %a: f64[1], %i: i64, %y: f64[100])
// CHECK-NOT: ten.slice
// CHECK: %sum = ten.add %a, %b
// CHECK: ten.return %sum, %b, %next, %written
ten.func @second_order(%x: f64[100]) -> (f64[100]) {
  %zero = ten.constant 0 : i64
  %0, %1 = ten.scan %zero, %x length=98 carries=2 : i64, f64[100] (%i: i64, %y: f64[100]) {
    %one = ten.constant 1 : i64
    %a = ten.slice %y, %i starts=[0] steps=[1] moving=[0] : f64[1]
    %b = ten.slice %y, %i starts=[1] steps=[1] moving=[0] : f64[1]
    %sum = ten.add %a, %b : f64[1]
    %written = ten.update %y, %sum, %i starts=[2] steps=[1] moving=[0] : f64[100]
    %next = ten.add %i, %one : i64
    ten.return %next, %written
  }
  ten.return %1
}

// The last steps are clamped to one place, so they do not read what the step before wrote.
// CHECK-LABEL: @clamped
// CHECK: ten.scan {{.*}} carries=2
ten.func @clamped(%x: f64[10]) -> (f64[10]) {
  %zero = ten.constant 0 : i64
  %0, %1 = ten.scan %zero, %x length=20 carries=2 : i64, f64[10] (%i: i64, %y: f64[10]) {
    %one = ten.constant 1 : i64
    %a = ten.slice %y, %i starts=[0] steps=[1] moving=[0] : f64[1]
    %written = ten.update %y, %a, %i starts=[1] steps=[1] moving=[0] : f64[10]
    %next = ten.add %i, %one : i64
    ten.return %next, %written
  }
  ten.return %1
}
