// RUN: tenfold opt %s | tenfold opt - | filecheck %s

// CHECK-LABEL: ten.func @f
// CHECK-NEXT: ten.bind_size %count k from_data high=8
// CHECK-NEXT: %part = ten.slice %x starts=[0] steps=[1] : f32[k]
// CHECK: ten.bind_size %count j from_data low=1 high=8 facts=[j - k, k - j]
// CHECK-NEXT: %some = ten.refine %part : f32[j]
// CHECK-NEXT: %wide = ten.stretch %some axes=[0] : f32[8]
ten.func @f(%x: f32[8], %count: i64, %fits: bool) -> (f32[8]) {
  ten.bind_size %count k from_data high=8
  %part = ten.slice %x starts=[0] steps=[1] : f32[k]
  ten.check %fits error="ValueError" message="it has neither 1 element nor 8"
  ten.bind_size %count j from_data low=1 high=8 facts=[j - k, k - j]
  %some = ten.refine %part : f32[j]
  %wide = ten.stretch %some axes=[0] : f32[8]
  ten.return %wide
}
