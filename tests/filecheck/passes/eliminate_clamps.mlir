// RUN: tenfold opt %s -p eliminate-clamps | filecheck %s

// CHECK-LABEL: kernel.func @checked
// CHECK: %early = kernel.clamp %j < 8{{$}}
// CHECK: %late = kernel.clamp %j < 8 proved=true
// CHECK: %unwrapped = kernel.clamp %i < 8{{$}}
// CHECK: %shorter = kernel.clamp %j < 7{{$}}
kernel.func @checked(%x: i64[8]) {
  %i = kernel.load %x[0] : i64
  %zero = ten.constant 0 : i64
  %size = ten.constant 8 : i64
  %least = ten.constant -8 : i64
  %is_negative = ten.less %i, %zero : bool
  %wrapped = ten.add %i, %size : i64
  %j = ten.select %is_negative, %wrapped, %i : i64
  %early = kernel.clamp %j < 8
  %above = ten.greater_equal %i, %least : bool
  %below = ten.less %i, %size : bool
  %ok = ten.bitwise_and %above, %below : bool
  kernel.if %ok {
  } else {
    kernel.return
  }
  %late = kernel.clamp %j < 8
  %unwrapped = kernel.clamp %i < 8
  %shorter = kernel.clamp %j < 7
}
