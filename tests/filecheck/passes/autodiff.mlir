// RUN: tenfold opt %s -p autodiff | filecheck %s

// CHECK-LABEL: @forward_mode_skips_what_is_inactive
// CHECK-NEXT: [[E:%.*]] = ten.exp %x
// CHECK-NEXT: [[DE:%.*]] = ten.scale %dx, [[E]]
// CHECK-NEXT: [[S:%.*]] = ten.sin %c
// CHECK-NEXT: [[Y:%.*]] = ten.add [[E]], [[S]]
// CHECK-NEXT: ten.return [[Y]], [[DE]]
ten.func @forward_mode_skips_what_is_inactive(%x: f32[4], %c: f32[4], %dx: f32[4]) -> (f32[4], f32[4]) {
  %y, %dy = ten.jvp %x, %c, %dx wrt=[0] of=[0] : f32[4], f32[4] (%a: f32[4], %b: f32[4]) {
    %e = ten.exp %a : f32[4]
    %s = ten.sin %b : f32[4]
    %sum = ten.add %e, %s : f32[4]
    ten.return %sum
  }
  ten.return %y, %dy
}

// CHECK-LABEL: @a_layer_needs_no_transposes
// CHECK-NEXT: [[DB:%.*]] = ten.reduce %g combine="add" axes=[0] : f32[3]
// CHECK-NEXT: [[DW:%.*]] = ten.contract %x, %g over={{..}}0, 0{{..}} guard=1 : f32[2, 3]
// CHECK-NEXT: ten.return [[DW]], [[DB]]
ten.func @a_layer_needs_no_transposes(%x: f32[8, 2], %w: f32[2, 3], %b: f32[3], %g: f32[8, 3]) -> (f32[2, 3], f32[3]) {
  %y, %dw, %db = ten.vjp %x, %w, %b, %g wrt=[1, 2] of=[0] : f32[8, 3], f32[2, 3], f32[3] (%p: f32[8, 2], %q: f32[2, 3], %r: f32[3]) {
    %product = ten.contract %p, %q over=[[1, 0]] : f32[8, 3]
    %sum = ten.add %product, %r : f32[8, 3]
    ten.return %sum
  }
  ten.return %dw, %db
}

// CHECK-LABEL: @a_gather_adds_into_the_running_cotangent
// CHECK-NEXT: [[DX:%.*]] = ten.scatter %whole, %part, %i combine="add"
// CHECK-NEXT: ten.return [[DX]]
ten.func @a_gather_adds_into_the_running_cotangent(%x: f32[9], %i: i64[2], %whole: f32[9], %part: f32[2]) -> (f32[9]) {
  %y, %z, %dx = ten.vjp %x, %i, %whole, %part wrt=[0] of=[0, 1] : f32[9], f32[2], f32[9] (%a: f32[9], %j: i64[2]) {
    %picked = ten.gather %a, %j : f32[2]
    ten.return %a, %picked
  }
  ten.return %dx
}

// CHECK-LABEL: @a_scan_stores_its_carry
// CHECK: %{{.*}}, [[STORED:%.*]] = ten.scan %x length=5 carries=1 : f32, f32[5]
// CHECK: ten.sin
// CHECK: ten.scan %g, [[STORED]] length=5 carries=1 sequences=1 reverse=true : f32
// CHECK-NEXT: ten.cos
// CHECK-NEXT: ten.scale
// CHECK-NEXT: ten.return
ten.func @a_scan_stores_its_carry(%x: f32, %g: f32) -> (f32) {
  %y, %dx = ten.vjp %x, %g wrt=[0] of=[0] : f32, f32 (%a: f32) {
    %last = ten.scan %a length=5 carries=1 : f32 (%carry: f32) {
      %next = ten.sin %carry : f32
      ten.return %next
    }
    ten.return %last
  }
  ten.return %dx
}

// CHECK-LABEL: @a_checkpoint_recomputes_behind_a_barrier
// CHECK-NEXT: [[X:%.*]] = ten.barrier %x
// CHECK-NEXT: [[E:%.*]] = ten.exp [[X]]
// CHECK-NEXT: ten.scale %g, [[E]]
ten.func @a_checkpoint_recomputes_behind_a_barrier(%x: f32, %g: f32) -> (f32) {
  %y, %dx = ten.vjp %x, %g wrt=[0] of=[0] : f32, f32 (%a: f32) {
    %kept = ten.checkpoint %a : f32 (%b: f32) {
      %e = ten.exp %b : f32
      ten.return %e
    }
    ten.return %kept
  }
  ten.return %dx
}

// CHECK-LABEL: @special_functions_stay_primitives
// CHECK-NEXT: [[Y:%.*]] = ten.erfinv %x
// CHECK: [[G:%.*]] = ten.gamma [[Y]]
// CHECK-NEXT: ten.digamma [[Y]]
// CHECK: ten.gammaln [[G]]
// CHECK-NEXT: ten.digamma [[G]]
ten.func @special_functions_stay_primitives(%x: f32[4], %dx: f32[4]) -> (f32[4], f32[4]) {
  %y, %dy = ten.jvp %x, %dx wrt=[0] of=[0] : f32[4], f32[4] (%a: f32[4]) {
    %e = ten.erfinv %a : f32[4]
    %g = ten.gamma %e : f32[4]
    %l = ten.gammaln %g : f32[4]
    ten.return %l
  }
  ten.return %y, %dy
}
