// RUN: tenfold opt %s -p vectorize,place-polls | filecheck %s

// A loop without a bound polls. The brief one inside it only adds to its work.
// CHECK-LABEL: kernel.func @nest
// CHECK: kernel.while %go poll=303 {
// CHECK-NEXT: kernel.for %i < 100 {
// CHECK: kernel.for %j < 1000000000 poll=2 {
kernel.func @nest(%x: bool[100]) {
  %go = kernel.load %x[0] : bool
  kernel.while %go {
    kernel.for %i < 100 {
      %v = kernel.load %x[-%i + 99] : bool
      kernel.store %v, %x[%i]
    }
    %go_on = kernel.load %x[0] : bool
    kernel.yield %go_on
  }
  kernel.for %j < 1000000000 {
    kernel.store %go, %x[1]
  }
}
// CHECK: kernel.program @main work={{[0-9]+}} {
kernel.program @main {
  %x = kernel.argument shape=[100] strides=[1] : bool[100]
  kernel.launch %x kernel="nest"
}
