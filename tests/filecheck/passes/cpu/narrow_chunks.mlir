// RUN: tenfold opt %s -p narrow-loops,narrow-chunks | tenfold opt | filecheck %s

// CHECK:      [[FIRST:%.*]] = ten.cast {{%.*}} : i64
// CHECK:      [[LAST:%.*]] = ten.cast {{%.*}} : i64
// CHECK-NEXT: kernel.parallel %c < 4 within [[FIRST]], [[LAST]] {
// CHECK-NEXT:   kernel.chunk %i < 1000 within
// CHECK:      kernel.sequential %d < 4 within [[FIRST]], [[LAST]] reduce=["add"]
// CHECK:        [[TERM:%.*]] = ten.select
// CHECK-NEXT:   kernel.yield [[TERM]]
kernel.func @head(%x: f32[1000], %count: i64[1], %y: f32[1]) {
  %partials = kernel.local : f32[4]
  %n = kernel.load %count[0] : i64
  %zero = ten.constant 0.0 : f32
  kernel.parallel %c < 4 {
    %partial = kernel.chunk %i < 1000 reduce=["add"] size=256 : f32 {
      %at = kernel.position [%i]
      %counts = ten.less %at, %n : bool
      %v = kernel.load %x[%i] : f32
      %term = ten.select %counts, %v, %zero : f32
      kernel.yield %term
    }
    kernel.store %partial, %partials[%c]
  }
  %sum = kernel.parallel %d < 4 reduce=["add"] : f32 {
    %w = kernel.load %partials[%d] : f32
    kernel.yield %w
  }
  kernel.store %sum, %y[0]
}
