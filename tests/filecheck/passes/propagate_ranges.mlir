// RUN: tenfold opt %s -p propagate-ranges,simplify,dce | filecheck %s

// The counter stays below 10, so only the check that it is below 9 can fail.
// CHECK-LABEL: @counter
// CHECK-NOT: message="proved"
// CHECK:     message="open"
ten.func @counter() -> () {
  %zero = ten.constant 0 : i64
  %end = ten.scan %zero length=10 carries=1 : i64 (%i: i64) {
    %one = ten.constant 1 : i64
    %nine = ten.constant 9 : i64
    %proved = ten.less_equal %i, %nine : bool
    ten.check %proved error="IndexError" message="proved"
    %open = ten.less %i, %nine : bool
    ten.check %open error="IndexError" message="open"
    %next = ten.add %i, %one : i64
    ten.return %next
  }
  ten.return
}

// A sum that may wrap is not above its operand.
// CHECK-LABEL: @wrapping
// CHECK: %[[ABOVE:.*]] = ten.greater
// CHECK: ten.return %[[ABOVE]]
ten.func @wrapping(%x: u8[4]) -> (bool[4]) {
  %one = ten.constant 1 : u8
  %sum = ten.add %x, %one : u8[4]
  %above = ten.greater %sum, %x : bool[4]
  ten.return %above
}
