// RUN: tenfold opt %s -p lower-for-cpu,tile-matmuls --cpu avx2 | tenfold opt | filecheck %s
// RUN: tenfold opt %s -p lower-for-cpu,tile-matmuls --cpu sse4 | filecheck %s --check-prefix SSE
// RUN: tenfold opt %s -p lower-for-cpu,tile-matmuls --cpu avx2 --threads 16 | filecheck %s --check-prefix THREADS

// The threads change the blocks, but not the microkernel, whose depth decides the rounding.
// CHECK:   kernel.matmul {{.*}} lanes=8 microkernel=[6, 2, 256] block=[43, 16, 256] {
// SSE:     kernel.matmul {{.*}} lanes=4 microkernel=[6, 2, 256] block=[43, 32, 256] {
// THREADS: kernel.matmul {{.*}} lanes=8 microkernel=[6, 2, 256] block=[22, 2, 256] {
ten.func @product(%a: f32[256, 256], %b: f32[256, 256]) -> (f32[256, 256]) {
  %c = ten.contract %a, %b over=[[1, 0]] : f32[256, 256]
  ten.return %c
}
