// RUN: tenfold opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: gpu.tile: a block is a power of two
gpu.func @k(%x: f32[8]) warps=[1] {
  gpu.tile %i < 8 block=[3] {
    %v = kernel.load %x[%i] : f32
  }
}
// -----
// CHECK: gpu.func: gpu.tile needs a size for each entry of warps
gpu.func @k(%x: f32[8]) warps=[1, 2] {
  gpu.tile %i < 8 block=[8] {
    %v = kernel.load %x[%i] : f32
  }
}
// -----
// CHECK: gpu.grid: programs cannot reduce together
kernel.func @k(%x: f32[8]) {
  %sum = gpu.grid %i < 8 reduce=["add"] : f32 {
    %v = kernel.load %x[%i] : f32
    kernel.yield %v
  }
}
// -----
// CHECK: gpu.func: each program would repeat what is beside the grid
gpu.func @k(%x: f32[8]) warps=[1] {
  %first = kernel.load %x[0] : f32
  gpu.grid %i < 8 block=[1] {
    kernel.store %first, %x[%i]
  }
}
// -----
// CHECK: gpu.chunk: the loop around it must count 2 chunks
kernel.func @k(%x: f32[8]) {
  kernel.parallel %p < 3 {
    gpu.chunk %i < 8 size=4 {
      %v = kernel.load %x[%i] : f32
    }
  }
}
// -----
// CHECK: gpu.grid: this loop must have a block of 1
kernel.func @k(%x: f32[8]) {
  gpu.grid %p < 2 block=[2] {
    gpu.chunk %i < 8 size=4 {
      %v = kernel.load %x[%i] : f32
    }
  }
}
// -----
// CHECK: gpu.inclusive_scan: its seed comes from outside the loop
kernel.func @k(%x: f32[8]) {
  kernel.parallel %i < 8 {
    %v = kernel.load %x[%i] : f32
    %sum = gpu.inclusive_scan %v, %v combine="add" : f32
  }
}
// -----
// CHECK: gpu.atomic: there is no atomic multiply of f32
kernel.func @k(%x: f32[8]) {
  %v = kernel.load %x[1] : f32
  gpu.atomic %v, %x[0] combine="multiply"
}
// -----
// CHECK: gpu.func: a local must be written and read as one tile
gpu.func @k(%x: f32[8]) warps=[1] {
  %row = kernel.local : f32[8]
  gpu.tile %i < 8 block=[4] {
    %v = kernel.load %x[%i] : f32
    kernel.store %v, %row[%i]
  }
}
// -----
// CHECK: gpu.func: an offset does not fit i32
gpu.func @k(%x: u8[4294967296]) warps=[1] offsets=i32 {
  %v = kernel.load %x[4294967295] : u8
}
// -----
// CHECK: gpu.matmul: the rows are whole groups of tiles
gpu.func @k(%x: f32[2304], %y: f32[2304]) warps=[1] {
  gpu.matmul %b < 1, %i < 48, %j < 48, %k < 48, %sum = %x[48 * %i + %k] * %x[48 * %k + %j]
      tile=[[16, 16, 16]] group=[2] {
    kernel.store %sum, %y[48 * %i + %j]
  }
}
