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

// The steps only report whether they all pass. If not, the loop runs in order, and leaves its state.
// CHECK-LABEL: @replayed
// CHECK-NOT: ten.check
// CHECK:     ten.cond
// CHECK:       ten.scan
// CHECK:         ten.check {{.*}} into=[0]
// CHECK:       ten.check
// CHECK:     ten.update %x
ten.func @replayed(%x: f32[16], %flags: bool[16], %new: f32[1]) -> (f32[16] into=0) {
  %zero = ten.constant 0 : i64
  %last, %y = ten.scan %zero, %x, %flags, %new length=16 carries=2 sequences=1 : i64, f32[16] (%i: i64, %u: f32[16], %flag: bool, %value: f32[1]) {
    ten.check %flag, %u into=[0] error="ValueError" message="bad"
    %v = ten.update %u, %value, %i starts=[0] steps=[1] moving=[0] : f32[16]
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    ten.return %next, %v
  }
  ten.return %y
}
