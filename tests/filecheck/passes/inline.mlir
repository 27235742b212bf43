// RUN: tenfold opt %s -p inline | filecheck %s

// CHECK-LABEL: @calls_become_their_first_block
// CHECK-NEXT: [[E:%.*]] = ten.exp %x
// CHECK-NEXT: [[S:%.*]] = ten.sin [[E]]
// CHECK-NEXT: ten.return [[S]]
ten.func @calls_become_their_first_block(%x: f32) -> (f32) {
  %y = ten.checkpoint %x : f32 (%a: f32) {
    %e = ten.exp %a : f32
    %stopped = ten.stop_gradient %e : f32
    ten.return %stopped
  }
  %z = ten.custom_jvp %y wrt=[0] : f32 (%b: f32) {
    %s = ten.sin %b : f32
    ten.return %s
  } (%c: f32, %dc: f32) {
    ten.return %c, %dc
  }
  ten.return %z
}

// CHECK-LABEL: @a_pending_derivative_keeps_them
// CHECK: ten.stop_gradient
ten.func @a_pending_derivative_keeps_them(%x: f32) -> (f32) {
  %y, %dy = ten.jvp %x, %x wrt=[0] of=[0] : f32, f32 (%a: f32) {
    %stopped = ten.stop_gradient %a : f32
    ten.return %stopped
  }
  ten.return %dy
}

// CHECK-NOT: @stopped
ten.func private @stopped(%a: f32) -> (f32) {
  %stopped = ten.stop_gradient %a : f32
  ten.return %stopped
}

// CHECK-LABEL: @also_through_a_call
// CHECK: ten.stop_gradient
ten.func @also_through_a_call(%x: f32) -> (f32) {
  %y, %dy = ten.jvp %x, %x wrt=[0] of=[0] : f32, f32 (%a: f32) {
    %b = ten.call @stopped(%a) : f32
    ten.return %b
  }
  ten.return %dy
}
