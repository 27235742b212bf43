// RUN: tenfold opt %s -p simplify-induction | filecheck %s

// The steps are 1, 3 and 5. Twice the last would leave %x, so that clamp stays.
// CHECK-LABEL: kernel.func @odd
// CHECK-NEXT: %[[END:.*]] = kernel.position [7]
// CHECK-NEXT: kernel.for %[[I:.*]] < 3 {
// CHECK-NEXT: %[[TWICE:.*]] = kernel.position [4 * %[[I]] + 2]
// CHECK-NEXT: %k = kernel.clamp %[[TWICE]] < 8
// CHECK-NEXT: %v = kernel.load %x[%k]
// CHECK-NEXT: kernel.store %v, %x[2 * %[[I]] + 1]
// CHECK-NEXT: }
// CHECK-NEXT: kernel.store %[[END]], %x[0]
kernel.func @odd(%x: i64[8]) {
  %true = ten.constant true : bool
  %one = ten.constant 1 : i64
  %two = ten.constant 2 : i64
  %six = ten.constant 6 : i64
  %end = kernel.while %true iter_args(%n = %one) {
    %twice = ten.multiply %n, %two : i64
    %j = kernel.clamp %n < 8
    %k = kernel.clamp %twice < 8
    %v = kernel.load %x[%k] : i64
    kernel.store %v, %x[%j]
    %next = ten.add %n, %two : i64
    %go_on = ten.less %next, %six : bool
    kernel.yield %go_on, %next
  }
  kernel.store %end, %x[0]
}

// CHECK-LABEL: kernel.func @up_to_data
// CHECK: kernel.while
kernel.func @up_to_data(%x: i64[1]) {
  %true = ten.constant true : bool
  %one = ten.constant 1 : i64
  %limit = kernel.load %x[0] : i64
  %end = kernel.while %true iter_args(%n = %one) {
    %next = ten.add %n, %one : i64
    %go_on = ten.less %next, %limit : bool
    kernel.yield %go_on, %next
  }
  kernel.store %end, %x[0]
}
