// RUN: tenfold opt %s -p dce | filecheck %s

// CHECK-LABEL: @checks_stay
// CHECK-NEXT: %ok = ten.isfinite %x
// CHECK-NEXT: ten.check %ok
// CHECK-NEXT: ten.return
ten.func @checks_stay(%x: f32) -> () {
  %a = ten.exp %x : f32
  %b = ten.log %a : f32
  %ok = ten.isfinite %x : bool
  ten.check %ok error="ValueError" message="not finite"
  ten.return
}
