// RUN: tenfold opt %s -p expand-routines,cse | filecheck %s

// CHECK-LABEL: @one_factorisation
// CHECK:     routine="lu"
// CHECK-NOT: routine="lu"
// CHECK:     routine="lu_solve"
// CHECK-NOT: ten.library
// CHECK:     ten.return
ten.func @one_factorisation(%a: f64[64, 64], %b: f64[64, 1]) -> (f64[64, 1], f64) {
  %x, %solved = ten.library %a, %b routine="solve" : f64[64, 1], bool
  %d, %found = ten.library %a routine="det" : f64, bool
  ten.return %x, %d
}

// A batch of small matrices gets a formula, and keeps LAPACK for those that the formula cannot trust.
// CHECK-LABEL: @small_batch
// CHECK: ten.multiply
// CHECK: ten.cond
// CHECK: routine="det"
ten.func @small_batch(%a: f64[100, 2, 2]) -> (f64[100]) {
  %d, %found = ten.library %a routine="det" : f64[100], bool[100]
  ten.return %d
}

// One element of a long sorted row is selected.
// CHECK-LABEL: @one_of_many
// CHECK:      %[[FOUND:.*]] = ten.library %x, %{{.*}} routine="select" : f64[1]
// CHECK:      ten.slice %[[FOUND]] starts=[0]
ten.func @one_of_many(%x: f64[900]) -> (f64[1]) {
  %s = ten.library %x routine="sort" : f64[900]
  %y = ten.slice %s starts=[5] steps=[1] : f64[1]
  ten.return %y
}

// A short row is sorted instead.
// CHECK-LABEL: @one_of_few
// CHECK:     routine="sort"
// CHECK:     ten.gather
// CHECK-NOT: routine="select"
ten.func @one_of_few(%x: f64[9], %at: i64[1]) -> (f64[1]) {
  %y = ten.library %x, %at routine="select" : f64[1]
  ten.return %y
}
