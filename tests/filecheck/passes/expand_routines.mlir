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
