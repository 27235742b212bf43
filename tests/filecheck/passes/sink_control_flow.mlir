// RUN: tenfold opt %s --split-input-file -p legalize,fuse,sink-control-flow | tenfold opt --split-input-file -p sink-control-flow | filecheck %s

// The launches before the loop move in with it. Each scalar is a local.
// CHECK-LABEL: kernel.func
// CHECK: kernel.local : f64[1]
// CHECK: kernel.while %{{[0-9]+}} most_steps=9 {
// CHECK: kernel.yield
// CHECK-NOT: kernel.func
// CHECK: kernel.program @decay
// CHECK-NOT: kernel.alloc
// CHECK: kernel.launch
// CHECK-NEXT: }
ten.func @decay(%s: f64, %x: f64[9]) -> (f64) {
  %last = ten.scan %s, %x length=9 carries=1 sequences=1 : f64 (%old: f64, %v: f64) {
    %new = ten.hypot %old, %v : f64
    ten.return %new
  }
  ten.return %last
}
// -----
// A check returns from the kernel, and fails in the program.
// CHECK-LABEL: kernel.func
// CHECK: kernel.if %{{[0-9]+}} {
// CHECK-NEXT: } else {
// CHECK: kernel.return
// CHECK: kernel.launch
// CHECK: kernel.switch %{{[0-9]+}} {
// CHECK-NEXT: } {
// CHECK-NEXT: kernel.check {{.*}} error="ValueError"
ten.func @checked(%s: f64, %x: f64[9]) -> (f64) {
  %last = ten.scan %s, %x length=9 carries=1 sequences=1 : f64 (%old: f64, %v: f64) {
    %rises = ten.less %old, %v : bool
    ten.check %rises error="ValueError" message="not sorted"
    ten.return %v
  }
  ten.return %last
}
// -----
// On a CPU, a loop of array operations gains nothing.
// CHECK-LABEL: kernel.program @arrays
// CHECK: kernel.while
// CHECK-NEXT: kernel.launch
ten.func @arrays(%x: f64[100]) -> (f64[100]) {
  %last = ten.scan %x length=9 carries=1 : f64[100] (%old: f64[100]) {
    %new = ten.sin %old : f64[100]
    ten.return %new
  }
  ten.return %last
}
