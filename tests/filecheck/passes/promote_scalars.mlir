// RUN: tenfold opt %s -p promote-scalars | filecheck %s

// The local that nobody reads is carried nowhere.
// CHECK-LABEL: kernel.func @positive_sum
// CHECK-NOT: kernel.local
// CHECK: %[[SUM:.*]] = kernel.for %{{.*}} < 9 iter_args(%old = %zero) {
// CHECK: %[[NEXT:.*]] = kernel.if %is_positive : f64 {
// CHECK-NEXT: %new = ten.add %old, %v
// CHECK-NEXT: kernel.yield %new
// CHECK-NEXT: } else {
// CHECK-NEXT: kernel.yield %old
// CHECK: kernel.yield %[[NEXT]]
// CHECK: kernel.store %[[SUM]], %y[0]
kernel.func @positive_sum(%x: f64[9], %y: f64[1]) {
  %zero = ten.constant 0.0 : f64
  %s = kernel.local : f64[1]
  %unread = kernel.local : f64[1]
  kernel.store %zero, %s[0]
  kernel.for %i < 9 {
    %v = kernel.load %x[%i] : f64
    kernel.store %v, %unread[0]
    %is_positive = ten.greater %v, %zero : bool
    kernel.if %is_positive {
      %old = kernel.load %s[0] : f64
      %new = ten.add %old, %v : f64
      kernel.store %new, %s[0]
    }
  }
  %sum = kernel.load %s[0] : f64
  kernel.store %sum, %y[0]
}

// CHECK-LABEL: kernel.func @stored_in_a_nest
// CHECK: kernel.local
kernel.func @stored_in_a_nest(%x: f64[9], %y: f64[3]) {
  %s = kernel.local : f64[1]
  kernel.for %i < 3 {
    kernel.sequential %j < 3 {
      %v = kernel.load %x[3 * %i + %j] : f64
      kernel.store %v, %s[0]
    }
    %last = kernel.load %s[0] : f64
    kernel.store %last, %y[%i]
  }
}
