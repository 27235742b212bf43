// RUN: tenfold opt %s -p split-stacks | filecheck %s

// CHECK-LABEL: @taken_apart
// CHECK-NOT: ten.concatenate
// CHECK:     %[[U:.*]] = ten.slice %u starts=[1, 0]
// CHECK:     %[[SUM:.*]] = ten.add %y, %[[U]] : f64[1, 900]
// CHECK:     ten.return %[[SUM]]
ten.func @taken_apart(%x: f64[1, 900], %y: f64[1, 900], %u: f64[2, 900]) -> (f64[1, 900]) {
  %s = ten.concatenate %x, %y axis=0 : f64[2, 900]
  %t = ten.add %s, %u : f64[2, 900]
  %r = ten.slice %t starts=[1, 0] steps=[1, 1] : f64[1, 900]
  ten.return %r
}

// CHECK-LABEL: @used_whole
// CHECK: ten.concatenate
// CHECK: ten.add %{{.*}}, %u : f64[2, 900]
ten.func @used_whole(%x: f64[1, 900], %y: f64[1, 900], %u: f64[2, 900]) -> (f64[2, 900]) {
  %s = ten.concatenate %x, %y axis=0 : f64[2, 900]
  %t = ten.add %s, %u : f64[2, 900]
  ten.return %t
}
