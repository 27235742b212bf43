// RUN: tenfold opt %s --split-input-file | tenfold opt --split-input-file | filecheck %s
// RUN: tenfold opt %s --split-input-file -p inline,cse,dce | filecheck %s --check-prefix=EFFECTS
// RUN: tenfold opt %s --split-input-file -p inline,dce,fuse | tenfold opt --split-input-file | filecheck %s --check-prefix=FUSED

// A host call is neither merged with its twin nor dropped.
// CHECK-LABEL: ten.func @asks
// CHECK-NEXT: %unused = ten.host_call %x target="skew" gives={{\[\[}}f64, []]] : f64
// EFFECTS-LABEL: ten.func @asks
// EFFECTS-COUNT-2: ten.host_call %x target="skew"
// EFFECTS-NEXT: ten.host_call %y target="print"
// FUSED-LABEL: kernel.program @asks
// FUSED-COUNT-2: kernel.host_call {{.*}} target="skew" {{.*}}outputs=1
// FUSED: kernel.host_call {{.*}} target="print"
ten.func @asks(%x: f64[3]) -> (f64) {
  %unused = ten.host_call %x target="skew" gives=[[f64, []]] : f64
  %y = ten.host_call %x target="skew" gives=[[f64, []]] : f64
  ten.host_call %y target="print"
  ten.return %y
}

// -----

// Nor is a draw, and draws keep their order. A ufunc is pure.
// CHECK-LABEL: ten.func @draws
// CHECK: %u = ten.draw %state, %count routine="draw.legacy.random" : f64[4]
// CHECK: %y = ten.library %u routine="ufunc.j0.d.d" : f64[4]
// EFFECTS-LABEL: ten.func @draws
// EFFECTS: routine="draw.legacy.poisson"
// EFFECTS-COUNT-2: routine="draw.legacy.random"
// EFFECTS-NEXT: routine="ufunc.j0.d.d"
// EFFECTS-NEXT: ten.add %y, %v
// FUSED-LABEL: kernel.program @draws
// FUSED: kernel.library {{.*}} routine="draw.legacy.poisson"
// FUSED-COUNT-2: kernel.library {{.*}} routine="draw.legacy.random"
// FUSED: kernel.library {{.*}} routine="ufunc.j0.d.d"
ten.func @draws(%state: i64, %rate: f64) -> (f64[4]) {
  %false = ten.constant false : bool
  %count = ten.broadcast %false : bool[0, 4]
  %unused = ten.draw %state, %count, %rate routine="draw.legacy.poisson" : i64[4]
  %u = ten.draw %state, %count routine="draw.legacy.random" : f64[4]
  %v = ten.draw %state, %count routine="draw.legacy.random" : f64[4]
  %y = ten.library %u routine="ufunc.j0.d.d" : f64[4]
  %twin = ten.library %u routine="ufunc.j0.d.d" : f64[4]
  %sum = ten.add %twin, %v : f64[4]
  ten.return %sum
}

// -----

// Only differentiation sees an opaque value.
// CHECK-LABEL: ten.func @replayed
// CHECK-NEXT: %y = ten.opaque %recorded, %x cause="skew" : f64
// EFFECTS-LABEL: ten.func @replayed
// EFFECTS-NEXT: ten.return %recorded
ten.func @replayed(%recorded: f64, %x: f64[3]) -> (f64) {
  %y = ten.opaque %recorded, %x cause="skew" : f64
  ten.return %y
}

// -----

// CHECK-LABEL: loop.func @on_buffers
// CHECK: loop.host_call ins(%x) outs(%y) target="skew"
loop.func @on_buffers into=[none] {
  %x = loop.argument strides=[1] : f64[3]
  %y = loop.result strides=[] : f64
  loop.host_call ins(%x) outs(%y) target="skew"
}

// -----

// CHECK-LABEL: kernel.program @on_flat_buffers
// CHECK: kernel.host_call %x, %y target="skew" {{.*}}outputs=1
kernel.program @on_flat_buffers {
  %x = kernel.argument shape=[3] strides=[1] : f64[3]
  %y = kernel.result shape=[] strides=[] : f64[1]
  kernel.host_call %x, %y target="skew" shapes=[[3], []] strides=[[1], []] outputs=1
}
