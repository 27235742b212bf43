// RUN: tenfold opt %s -p fuse | filecheck %s

// A state that lies in its place needs no handler. It only keeps the check between the two writes.
// CHECK-LABEL: kernel.program @in_place
// CHECK-NOT:  kernel.alloc
// CHECK:      kernel.launch
// CHECK-NEXT: kernel.check {{%\w+}} error="IndexError" message="bad"{{$}}
// CHECK-NEXT: kernel.launch
ten.func @in_place(%x: f32[1000], %one: f32[1], %ok: bool) -> (f32[1000] into=0) {
  %a = ten.update %x, %one starts=[0] steps=[1] : f32[1000]
  ten.check %ok, %a into=[0] error="IndexError" message="bad"
  %b = ten.update %a, %one starts=[1] steps=[1] : f32[1000]
  ten.return %b
}

// Only the handler stores the product. If nothing fails, one kernel does both steps.
// CHECK-LABEL: kernel.program @rematerialised
// CHECK-NOT:  kernel.launch
// CHECK:      kernel.check {{.*}} state=0
// CHECK:        kernel.launch
// CHECK:        kernel.save {{%\w+}} shapes={{\[\[1000\]\]}}
// CHECK-NEXT: }
// CHECK-NEXT: kernel.launch
// CHECK-NEXT: }
ten.func @rematerialised(%v: f32[1000], %g: f32[1000], %ok: bool) -> (f32[1000] into=0) {
  %a = ten.multiply %v, %g : f32[1000]
  ten.check %ok, %a, %g into=[0, none] state=0 error="ValueError" message="bad"
  %b = ten.add %a, %g : f32[1000]
  ten.return %b
}
