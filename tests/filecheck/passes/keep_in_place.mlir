// RUN: tenfold opt %s -p keep-in-place | filecheck %s
// RUN: tenfold opt %s -p keep-in-place,fuse | filecheck %s --check-prefix FUSED

// CHECK-LABEL: @masked
// CHECK:      [[NEW:%\w+]] = ten.update %u, %v starts=[0]
// CHECK-NEXT: ten.return [[NEW]]
// FUSED:      [[MASK:%\w+]] = kernel.load {{.*}} : bool
// FUSED:      kernel.store {{.*}} if [[MASK]]
ten.func @masked(%u: f32[64], %mask: bool[64], %new: f32) -> (f32[64] into=0) {
  %v = ten.select %mask, %new, %u : f32[64]
  ten.return %v
}

// The second stencil goes straight into the argument, with the element of the first that it does not cover.
// CHECK-LABEL: @two_stencils
// CHECK:      [[REST:%\w+]] = ten.slice %first starts=[63] steps=[1] : f32[1]
// CHECK-NEXT: [[BASE:%\w+]] = ten.update %u, [[REST]] starts=[63]
// CHECK-NEXT: ten.update [[BASE]], %right starts=[1]
ten.func @two_stencils(%u: f32[64]) -> (f32[64] into=0) {
  %left = ten.slice %u starts=[1] steps=[1] : f32[62]
  %first = ten.update %u, %left starts=[2] steps=[1] : f32[64]
  %right = ten.slice %first starts=[2] steps=[1] : f32[62]
  %second = ten.update %first, %right starts=[1] steps=[1] : f32[64]
  ten.return %second
}
