// RUN: tenfold opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: kernel.load: offsets 1 to 8 leave the buffer f32[8]
kernel.func @k(%x: f32[8]) {
  kernel.parallel %i < 8 {
    %v = kernel.load %x[%i + 1] : f32
  }
}
// -----
// CHECK: expected an index, not i64
kernel.func @k(%x: i64[8]) {
  %raw = kernel.load %x[0] : i64
  %v = kernel.load %x[%raw] : i64
}
// -----
// CHECK: kernel.parallel: needs a term for each reduction
kernel.func @k(%x: f32[8]) {
  %sum = kernel.parallel %i < 8 reduce=["add"] : f32 {
    %v = kernel.load %x[%i] : f32
  }
}
// -----
// CHECK: ten.iota must work on scalars here
kernel.func @k(%x: f32[8]) {
  %v = ten.iota : i64[3]
}
// -----
// CHECK: k takes f32[8], which f32[8] from 1 on is not
kernel.func @k(%x: f32[8]) {
  %v = kernel.load %x[7] : f32
}
kernel.program @main {
  %t = kernel.alloc : f32[8]
  kernel.launch %t kernel="k" offsets=[1]
}
// -----
// CHECK: kernel.chunk: a chunk is whole steps
kernel.func @k(%x: f32[24]) {
  kernel.parallel %c < 2 {
    kernel.chunk %i < 24 lanes=8 size=12 {
      %v = kernel.load %x[%i] : f32
    }
  }
}
// -----
// CHECK: kernel.parallel: tasks can share neither a reduction nor a chunk
kernel.func @k(%x: f32[8]) {
  %sum = kernel.parallel %i < 8 reduce=["add"] work=8 tasks=[8] : f32 {
    %v = kernel.load %x[%i] : f32
    kernel.yield %v
  }
}
// -----
// CHECK: kernel.for: its block must yield f32
kernel.func @k(%x: f32[8]) {
  %first = kernel.load %x[0] : f32
  %last = kernel.for %i < 8 iter_args(%old = %first) {
    kernel.store %old, %x[%i]
  }
}
// -----
// CHECK: kernel.if: a loop around it has lanes
kernel.func @k(%x: bool[8]) {
  kernel.parallel %i < 8 lanes=8 {
    %holds = kernel.load %x[%i] : bool
    kernel.if %holds {
      kernel.store %holds, %x[%i]
    }
  }
}
// -----
// CHECK: kernel.return: can leave only for and while
kernel.func @k(%x: bool[8]) {
  kernel.parallel %i < 8 {
    %holds = kernel.load %x[%i] : bool
    kernel.if %holds {
      kernel.return
    }
  }
}
