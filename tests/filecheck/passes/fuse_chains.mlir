// RUN: tenfold opt %s -p fuse | tenfold opt | filecheck %s
// RUN: tenfold opt %s -p fuse-for-gpu | filecheck %s --check-prefix=GPU

// A product and the reduction of its rows share a loop over slabs, and a local.
// CHECK:      kernel.parallel %[[SLAB:[0-9]+]] < 16 {
// CHECK-NEXT:   kernel.local : f64[16384]
// CHECK-NEXT:   kernel.matmul %{{[0-9]+}} < 1, %[[ROW:[0-9]+]] < 256, {{.*}}[2048 * %[[SLAB]] + 8 * %[[ROW]] +
// CHECK:        kernel.parallel %{{[0-9]+}} < 256 {
// CHECK-NOT:  kernel.alloc

// GPU: kernel.matmul %{{[0-9]+}} < 1, %{{[0-9]+}} < 4096,
// GPU: kernel.alloc
ten.func @row_maxima(%x: f64[4096, 8], %w: f64[8, 64]) -> (f64[4096]) {
  %a = ten.contract %x, %w over=[[1, 0]] : f64[4096, 64]
  %b = ten.reduce %a combine="maximum" axes=[1] : f64[4096]
  ten.return %b
}
