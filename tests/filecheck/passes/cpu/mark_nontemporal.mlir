// RUN: tenfold opt %s --split-input-file -p lower-for-cpu,mark-nontemporal --cpu avx2 | filecheck %s

// CHECK: kernel.func @kernel0({{.*}}) nontemporal=[0] {
ten.func @large(%x: f32[16777216]) -> (f32[16777216]) {
  %y = ten.negative %x : f32[16777216]
  ten.return %y
}

// -----

// What is read anyway gains nothing.
// CHECK-NOT: nontemporal
ten.func @in_place(%x: f32[16777216]) -> (f32[16777216] into=0) {
  %y = ten.negative %x : f32[16777216]
  ten.return %y
}

// -----

ten.func @small(%x: f32[4096]) -> (f32[4096]) {
  %y = ten.negative %x : f32[4096]
  ten.return %y
}
