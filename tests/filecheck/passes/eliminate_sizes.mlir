// RUN: tenfold opt %s -p eliminate-sizes --split-input-file | filecheck %s

// The sum of a selection takes one pass, under the mask.
// CHECK-LABEL: ten.func @summed
// CHECK-NOT: ten.bind_size
// CHECK: %[[SQUARES:.*]] = ten.multiply %x, %x : f64[100]
// CHECK: %[[KEPT:.*]] = ten.select %mask, %[[SQUARES]], %{{.*}} : f64[100]
// CHECK-NEXT: ten.reduce %[[KEPT]]
ten.func @summed(%x: f64[100], %mask: bool[100], %count: i64) -> (f64) {
  ten.bind_size %count k from_data high=100
  %false = ten.constant false : bool
  %room = ten.broadcast %false : bool[0, k]
  %at = ten.library %mask, %room routine="nonzero" : i64[k]
  %y = ten.gather %x, %at : f64[k]
  %squares = ten.multiply %y, %y : f64[k]
  %sum = ten.reduce %squares combine="add" axes=[0] : f64
  ten.return %sum
}

// -----

// A sort needs the selection itself.
// CHECK-LABEL: ten.func @sorted
// CHECK-NEXT: ten.bind_size %count k from_data high=100
// CHECK: routine="nonzero" : i64[k]
ten.func @sorted(%x: f64[100], %mask: bool[100], %count: i64) -> (f64[k]) {
  ten.bind_size %count k from_data high=100
  %false = ten.constant false : bool
  %room = ten.broadcast %false : bool[0, k]
  %at = ten.library %mask, %room routine="nonzero" : i64[k]
  %y = ten.gather %x, %at : f64[k]
  %sorted = ten.library %y routine="sort" : f64[k]
  ten.return %sorted
}
