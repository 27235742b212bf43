// RUN: tenfold opt %s -p address-directly,dce | filecheck %s

// CHECK-LABEL: @through_a_reshape
// CHECK: ten.scan
// CHECK-NOT: f64[64]
// CHECK: ten.scatter %u
// CHECK-NEXT: ten.return
ten.func @through_a_reshape(%x: f64[8, 8], %places: i64[5], %new: f64[1]) -> (f64[8, 8]) {
  %0 = ten.scan %x, %places, %new length=5 carries=1 sequences=1 : f64[8, 8] (%u: f64[8, 8], %i: i64, %v: f64[1]) {
    %flat = ten.reshape %u : f64[64]
    %written = ten.update %flat, %v, %i starts=[0] steps=[1] moving=[0] : f64[64]
    %back = ten.reshape %written : f64[8, 8]
    ten.return %back
  }
  ten.return %0
}
