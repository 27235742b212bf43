// The ops that ask for transforms print as they were written, and malformed ones are refused.
// RUN: tenfold opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK-LABEL: @transforms
// CHECK-NEXT: %y, %dy = ten.jvp %x, %x wrt=[0] of=[0] : f32[2], f32[2] (%a: f32[2]) {
// CHECK: %z, %dx = ten.vjp %x, %y wrt=[0] of=[0] : f32[2], f32[2] (%{{.*}}: f32[2]) {
// CHECK: %rows = ten.vmap %x, %z axes=[0, none] size=2 : f32[2, 2] (%c: f32, %d: f32[2]) {
// CHECK: %kept = ten.checkpoint %rows : f32[2, 2] (%e: f32[2, 2]) {
// CHECK: %w = ten.custom_jvp %x wrt=[0] : f32[2] (%f: f32[2]) {
// CHECK: } (%g: f32[2], %dg: f32[2]) {
ten.func @transforms(%x: f32[2]) -> () {
  %y, %dy = ten.jvp %x, %x wrt=[0] of=[0] : f32[2], f32[2] (%a: f32[2]) {
    ten.return %a
  }
  %z, %dx = ten.vjp %x, %y wrt=[0] of=[0] : f32[2], f32[2] (%b: f32[2]) {
    %stopped = ten.stop_gradient %b : f32[2]
    ten.return %stopped
  }
  %rows = ten.vmap %x, %z axes=[0, none] size=2 : f32[2, 2] (%c: f32, %d: f32[2]) {
    ten.return %d
  }
  %kept = ten.checkpoint %rows : f32[2, 2] (%e: f32[2, 2]) {
    ten.return %e
  }
  %w = ten.custom_jvp %x wrt=[0] : f32[2] (%f: f32[2]) {
    ten.return %f
  } (%g: f32[2], %dg: f32[2]) {
    ten.return %g, %dg
  }
  ten.return
}
// -----
// CHECK: ten.jvp: [0] are not distinct positions of float or complex arguments
ten.func @f(%n: i64) -> () {
  %y = ten.jvp %n, %n wrt=[0] of=[] : i64 (%a: i64) {
    ten.return %a
  }
  ten.return
}
// -----
// CHECK: ten.vjp: the operands must be (f32, f32), not (f32, f64)
ten.func @f(%x: f32, %g: f64) -> () {
  %y, %dx = ten.vjp %x, %g wrt=[0] of=[0] : f32, f32 (%a: f32) {
    ten.return %a
  }
  ten.return
}
// -----
// CHECK: ten.vmap: f32[3] has no axis 0 of size 2
ten.func @f(%x: f32[3]) -> () {
  %y = ten.vmap %x axes=[0] size=2 : f32[2] (%a: f32) {
    ten.return %a
  }
  ten.return
}
// -----
// CHECK: ten.custom_vjp: the rule is a forward and a backward block
ten.func @f(%x: f32) -> () {
  %y = ten.custom_vjp %x wrt=[0] : f32 (%a: f32) {
    ten.return %a
  } (%b: f32) {
    ten.return %b
  }
  ten.return
}
// -----
// CHECK: ten.linear: needs a block for the map and one for its transpose
ten.func @f(%x: f32) -> () {
  %y = ten.linear %x : f32 (%a: f32) {
    ten.return %a
  }
  ten.return
}
