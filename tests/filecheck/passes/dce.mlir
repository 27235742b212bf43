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

// %b feeds %a, so it stays. %c feeds only itself, and takes the sequence with it.
// CHECK-LABEL: @dead_carries
// CHECK-NEXT: ten.scan %x, %x length=5 carries=2 : f32, f32 (%a: f32, %b: f32) {
// CHECK-NEXT:   %sum = ten.add %a, %b
// CHECK-NEXT:   ten.return %sum, %b
ten.func @dead_carries(%x: f32, %xs: f32[5]) -> (f32) {
  %r:4 = ten.scan %x, %x, %x, %xs length=5 carries=3 sequences=1 : f32, f32, f32, f32[5] (%a: f32, %b: f32, %c: f32, %row: f32) {
    %sum = ten.add %a, %b : f32
    %other = ten.add %c, %row : f32
    ten.return %sum, %b, %other, %other
  }
  ten.return %r#0
}
