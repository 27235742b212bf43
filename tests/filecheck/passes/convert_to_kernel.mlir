// RUN: tenfold opt %s -p convert-to-kernel | filecheck %s

// The scalar is loaded outside the loop. The two nests are equal but for their place, so they are one kernel.
// CHECK:      kernel.func @kernel0
// CHECK-NEXT:   kernel.load
// CHECK-NEXT:   kernel.parallel {{%\w+}} < 8 {
// CHECK-NOT:  kernel.func
// CHECK:      kernel.program @fill
// CHECK:      kernel.launch {{.*}} kernel="kernel0"{{$}}
// CHECK-NEXT: kernel.launch {{.*}} kernel="kernel0" offsets=[8, 0]
loop.func @fill into=[none] {
  %s = loop.argument strides=[] : f32
  %y = loop.result strides=[1] : f32[16]
  loop.nest (i0 < 8) {
    v0 = load %s[0] : f32
    store v0, %y[i0]
  }
  loop.nest (i0 < 8) {
    v0 = load %s[0] : f32
    store v0, %y[i0 + 8]
  }
}
