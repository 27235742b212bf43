// RUN: tenfold opt %s -p parallelize | filecheck %s

// x[i] = exp(x[i])
// CHECK-LABEL: @independent
// CHECK-NOT: ten.scan
// CHECK:     ten.exp {{.*}} : f32[100, 1]
// CHECK:     ten.update %x
ten.func @independent(%x: f32[100]) -> (f32[100]) {
  %zero = ten.constant 0 : i64
  %r:2 = ten.scan %zero, %x length=100 carries=2 : i64, f32[100] (%i: i64, %a: f32[100]) {
    %old = ten.slice %a, %i starts=[0] steps=[1] moving=[0] : f32[1]
    %new = ten.exp %old : f32[1]
    %b = ten.update %a, %new, %i starts=[0] steps=[1] moving=[0] : f32[100]
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    ten.return %next, %b
  }
  ten.return %r#1
}

// x[i + 1] = exp(x[i])
// CHECK-LABEL: @recurrence
// CHECK: ten.scan
ten.func @recurrence(%x: f32[100]) -> (f32[100]) {
  %zero = ten.constant 0 : i64
  %r:2 = ten.scan %zero, %x length=99 carries=2 : i64, f32[100] (%i: i64, %a: f32[100]) {
    %old = ten.slice %a, %i starts=[0] steps=[1] moving=[0] : f32[1]
    %new = ten.exp %old : f32[1]
    %b = ten.update %a, %new, %i starts=[1] steps=[1] moving=[0] : f32[100]
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    ten.return %next, %b
  }
  ten.return %r#1
}
