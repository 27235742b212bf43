// RUN: tenfold opt %s -p hoist-products,dce | filecheck %s

// CHECK-LABEL: @rows
// CHECK:     ten.contract %y, %x over={{.*}} : f64[32, 40]
// CHECK:     ten.scan
// CHECK-NOT: ten.contract
// CHECK:     ten.slice {{.*}} moving=[0] : f64[1, 40]
ten.func @rows(%x: f64[40, 20], %y: f64[32, 20], %h: f64[40]) -> (f64[40]) {
  %zero = ten.constant 0 : i64
  %n, %last = ten.scan %zero, %h, %x, %y length=32 carries=2 : i64, f64[40] (%i: i64, %s: f64[40], %a: f64[40, 20], %b: f64[32, 20]) {
    %row = ten.slice %b, %i starts=[0, 0] steps=[1, 1] moving=[0] : f64[1, 20]
    %v = ten.reshape %row : f64[20]
    %p = ten.contract %a, %v over=[[1, 0]] : f64[40]
    %t = ten.multiply %s, %p : f64[40]
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    ten.return %next, %t
  }
  ten.return %last
}
