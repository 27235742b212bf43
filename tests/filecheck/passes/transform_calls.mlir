// RUN: tenfold opt %s -p autodiff | filecheck %s
// RUN: tenfold opt %s -p vmap | filecheck %s --check-prefix=VMAP

ten.func private @layer(%a: f32[4], %w: f32[4]) -> (f32[4]) {
  %two = ten.constant 2.0 : f32
  %0 = ten.multiply %a, %w : f32[4]
  %1 = ten.exp %0 : f32[4]
  %2 = ten.add %1, %a : f32[4]
  %3 = ten.subtract %2, %two : f32[4]
  %4 = ten.negative %3 : f32[4]
  %5 = ten.add %4, %two : f32[4]
  %6 = ten.negative %5 : f32[4]
  %7 = ten.add %6, %two : f32[4]
  %8 = ten.negative %7 : f32[4]
  %9 = ten.add %8, %two : f32[4]
  %10 = ten.negative %9 : f32[4]
  %11 = ten.add %10, %two : f32[4]
  %12 = ten.negative %11 : f32[4]
  ten.return %12
}

// The result of `exp` is the one residual. The two terms of the operand's cotangent come back apart.
// CHECK: ten.func private @outlined_forward({{.*}}) -> (f32[4], f32[4]) {
// CHECK: [[E:%.*]] = ten.exp
// CHECK: ten.return {{%.*}}, [[E]]
// CHECK: ten.func private @outlined_backward({{.*}}) -> (f32[4], f32[4]) {
// CHECK-NOT: ten.exp
// CHECK-LABEL: ten.func @reverse
// CHECK-COUNT-8: ten.call @outlined_forward
// CHECK-NEXT: {{%.*}}, [[R:%.*]] = ten.call @outlined_forward
// CHECK-NEXT: [[A:%.*]], [[B:%.*]] = ten.call @outlined_backward(%g, [[R]], %v)
// CHECK-NEXT: ten.add [[A]], [[B]]
// CHECK-COUNT-8: ten.call @outlined_backward
ten.func @reverse(%u: f32[4], %v: f32[4], %g: f32[4]) -> (f32[4]) {
  %y, %du = ten.vjp %u, %v, %g wrt=[0] of=[0] : f32[4], f32[4] (%x: f32[4], %w: f32[4]) {
    %y1 = ten.call @layer(%x, %w) : f32[4]
    %y2 = ten.call @layer(%y1, %w) : f32[4]
    %y3 = ten.call @layer(%y2, %w) : f32[4]
    %y4 = ten.call @layer(%y3, %w) : f32[4]
    %y5 = ten.call @layer(%y4, %w) : f32[4]
    %y6 = ten.call @layer(%y5, %w) : f32[4]
    %y7 = ten.call @layer(%y6, %w) : f32[4]
    %y8 = ten.call @layer(%y7, %w) : f32[4]
    %y9 = ten.call @layer(%y8, %w) : f32[4]
    ten.return %y9
  }
  ten.return %du
}

// The first call has a tangent for one operand, and the others for both: one function for each activity.
// CHECK-COUNT-2: ten.func private @outlined_1_jvp
// CHECK-LABEL: ten.func @forward
// CHECK-NEXT: ten.call @outlined_1_jvp(%u, %v, %t)
// CHECK-COUNT-8: ten.call @outlined_1_jvp_1
ten.func @forward(%u: f32[4], %v: f32[4], %t: f32[4]) -> (f32[4]) {
  %y, %dy = ten.jvp %u, %v, %t wrt=[1] of=[0] : f32[4], f32[4] (%x: f32[4], %w: f32[4]) {
    %y1 = ten.call @layer(%x, %w) : f32[4]
    %y2 = ten.call @layer(%y1, %w) : f32[4]
    %y3 = ten.call @layer(%y2, %w) : f32[4]
    %y4 = ten.call @layer(%y3, %w) : f32[4]
    %y5 = ten.call @layer(%y4, %w) : f32[4]
    %y6 = ten.call @layer(%y5, %w) : f32[4]
    %y7 = ten.call @layer(%y6, %w) : f32[4]
    %y8 = ten.call @layer(%y7, %w) : f32[4]
    %y9 = ten.call @layer(%y8, %w) : f32[4]
    ten.return %y9
  }
  ten.return %dy
}

// Likewise, one function for each choice of mapped operands.
// VMAP-DAG: ten.func private @layer_batched({{%.*}}: f32[4], {{%.*}}: f32[8, 4]) -> (f32[8, 4])
// VMAP-DAG: ten.func private @layer_batched_1({{%.*}}: f32[8, 4], {{%.*}}: f32[8, 4]) -> (f32[8, 4])
// VMAP-LABEL: ten.func @batched
// VMAP-NEXT: ten.call @layer_batched(%u, %v)
// VMAP-COUNT-2: ten.call @layer_batched_1
ten.func @batched(%u: f32[4], %v: f32[8, 4]) -> (f32[8, 4]) {
  %y = ten.vmap %u, %v axes=[none, 0] size=8 : f32[8, 4] (%x: f32[4], %w: f32[4]) {
    %y1 = ten.call @layer(%x, %w) : f32[4]
    %y2 = ten.call @layer(%y1, %w) : f32[4]
    %y3 = ten.call @layer(%y2, %w) : f32[4]
    ten.return %y3
  }
  ten.return %y
}
