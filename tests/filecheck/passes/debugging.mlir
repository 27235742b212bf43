// RUN: tenfold opt %s --split-input-file -p autodiff,vmap,inline,cse,dce | filecheck %s
// RUN: tenfold opt %s --split-input-file -p autodiff,vmap,inline,dce,canonicalize-broadcasts,fuse | tenfold opt --split-input-file | filecheck %s --check-prefix=FUSED

// A repeated callback is neither merged nor dropped. A label is dead.
// CHECK-LABEL: ten.func @twice
// CHECK-NEXT: ten.callback %on, %x target="x = {}"
// CHECK-NEXT: ten.callback %on, %x target="x = {}"
// CHECK-NEXT: ten.return
// FUSED-COUNT-2: kernel.callback %{{.*}} target="x = {}" shapes=
ten.func @twice(%on: bool, %x: f32[3]) -> (f32[3]) {
  ten.callback %on, %x target="x = {}"
  ten.label %x path="layer/x"
  ten.callback %on, %x target="x = {}"
  ten.return %x
}

// -----

// One callback serves a whole batch.
// CHECK-LABEL: ten.func @batched
// CHECK-NEXT: ten.callback %on, %x target="row"
// CHECK-NEXT: ten.return
ten.func @batched(%on: bool[4], %x: f32[4, 3]) -> (f32[4, 3]) {
  %y = ten.vmap %on, %x axes=[0, 0] size=4 : f32[4, 3] (%wanted: bool, %row: f32[3]) {
    ten.callback %wanted, %row target="row"
    ten.return %row
  }
  ten.return %y
}

// -----

// A watch becomes a check of the cotangent that passes it.
// CHECK-LABEL: ten.func @watched
// CHECK-NEXT: ten.isfinite %g
// CHECK: ten.check %{{.*}} error="FloatingPointError" message="not finite"
// CHECK-NEXT: ten.return %g
ten.func @watched(%x: f32[3], %g: f32[3]) -> (f32[3]) {
  %y, %slope = ten.vjp %x, %g wrt=[0] of=[0] : f32[3], f32[3] (%a: f32[3]) {
    %b = ten.watch %a message="not finite" : f32[3]
    ten.return %b
  }
  ten.return %slope
}
