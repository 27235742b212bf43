// RUN: tenfold opt %s -p order-products | filecheck %s
// RUN: tenfold opt %s -p 'order-products{scans=true}' | filecheck %s --check-prefix SCANS

// CHECK-LABEL: @floats
// CHECK: ten.cond
// CHECK: ten.library {{.*}} routine="prod"
ten.func @floats(%x: f64[1000]) -> (f64) {
  %p = ten.reduce %x combine="multiply" axes=[0] : f64
  ten.return %p
}

// CHECK-LABEL: @integers
// CHECK-NOT: ten.cond
ten.func @integers(%x: i64[1000]) -> (i64) {
  %p = ten.reduce %x combine="multiply" axes=[0] : i64
  ten.return %p
}

// SCANS-LABEL: @running
// SCANS: ten.library {{.*}} routine="cumprod"
ten.func @running(%x: f64[1000]) -> (f64[1000]) {
  %p = ten.cumulative %x combine="multiply" axis=0 : f64[1000]
  ten.return %p
}
