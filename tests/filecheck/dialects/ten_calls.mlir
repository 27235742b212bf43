// RUN: tenfold opt %s | filecheck %s
// RUN: tenfold opt %s -p cse,dce | filecheck %s --check-prefix=EFFECTS
// RUN: not tenfold opt %s -p attach-states 2>&1 | filecheck %s --check-prefix=STATES
// RUN: tenfold run %s 3.0 True --check | filecheck %s --check-prefix=VALUE

// CHECK: ten.func private @square(%a: f32) -> (f32) {
ten.func private @square(%a: f32) -> (f32) {
  %b = ten.multiply %a, %a : f32
  ten.return %b
}

ten.func private @checked(%a: f32, %ok: bool) -> (f32) {
  ten.check %ok error="ValueError" message="no"
  %b = ten.call @square(%a) : f32
  ten.return %b
}

// EFFECTS-NOT: @nothing
ten.func private @nothing() -> () {
  ten.return
}

// A call has the effects of its callee.
// EFFECTS-LABEL: @main
// EFFECTS-NEXT: %y = ten.call @square(%x)
// EFFECTS-NEXT: %unused = ten.call @checked(%y, %ok)
// EFFECTS-NEXT: ten.add %y, %y
// STATES: run inline-calls first
// VALUE: result: f32 = 18.0
// VALUE: The interpreter agrees.
ten.func @main(%x: f32, %ok: bool) -> (f32) {
  // CHECK: ten.call @nothing(){{$}}
  ten.call @nothing()
  // CHECK-NEXT: %y = ten.call @square(%x) : f32
  %y = ten.call @square(%x) : f32
  %z = ten.call @square(%x) : f32
  %unused = ten.call @checked(%y, %ok) : f32
  %again = ten.call @checked(%z, %ok) : f32
  %sum = ten.add %y, %z : f32
  ten.return %sum
}
