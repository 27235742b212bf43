// Every family of ops prints as it was written, and reads back.
// RUN: tenfold opt %s | tenfold opt | filecheck %s
// RUN: tenfold opt %s --print-debuginfo | tenfold opt --print-debuginfo | filecheck %s --check-prefix=LINES

// CHECK: ten.func @layouts(%a: f32[4, 8] strides=[1, 4], %b: i64[3]) -> (f32[4, 8] strides=[1, 4], i64[3] into=1) {
ten.func @layouts(%a: f32[4, 8] strides=[1, 4], %b: i64[3]) -> (f32[4, 8] strides=[1, 4], i64[3] into=1) {
  // LINES: ten.negative %b : i64[3] loc("model.py":12:0)
  %c = ten.negative %b : i64[3] loc("model.py":12:0)
  ten.return %a, %c
}

// CHECK-LABEL: @constants
ten.func @constants() -> () {
  // CHECK-NEXT: ten.constant [inf, -inf, nan, -0.0, 1.0e-45, 0.1] : f32[6]
  %special = ten.constant [inf, -inf, nan, -0.0, 1.0e-45, 0.1] : f32[6]
  // CHECK-NEXT: ten.constant "0x0000c0ff" : f32
  %negative_nan = ten.constant "0x0000c0ff" : f32
  // CHECK-NEXT: ten.constant [true, false] : bool[2, 1]
  %truth = ten.constant [true, false] : bool[2, 1]
  // CHECK-NEXT: ten.constant 18446744073709551615 : u64
  %largest = ten.constant 18446744073709551615 : u64
  // CHECK-NEXT: ten.constant (1.5, -0.0) : c128
  %complex = ten.constant (1.5, -0.0) : c128
  // CHECK-NEXT: ten.constant 2.5 : bf16
  %brain = ten.constant 2.5 : bf16
  // CHECK-NEXT: ten.constant [] : f16[0, 3]
  %empty = ten.constant [] : f16[0, 3]
  // CHECK-NEXT: ten.iota : i64[5]
  %iota = ten.iota : i64[5]
  // CHECK-NEXT: ten.empty : f32[2, 3]
  %unwritten = ten.empty : f32[2, 3]
  ten.return
}

// CHECK-LABEL: @ops
ten.func @ops(%x: f32[4, 8], %row: f32[8], %i: i64[2], %n: i64, %ok: bool) -> () {
  // CHECK-NEXT: %less = ten.less %x, %row : bool[4, 8]
  %less = ten.less %x, %row : bool[4, 8]
  // CHECK-NEXT: ten.select %less, %x, %row : f32[4, 8]
  %select = ten.select %less, %x, %row : f32[4, 8]
  // CHECK-NEXT: ten.cast %x : f16[4, 8]
  %cast = ten.cast %x : f16[4, 8]
  // CHECK-NEXT: ten.broadcast %row axes=[0] : f32[8, 2]
  %broadcast = ten.broadcast %row axes=[0] : f32[8, 2]
  // CHECK-NEXT: ten.reshape %x : f32[32]
  %reshape = ten.reshape %x : f32[32]
  // CHECK-NEXT: ten.transpose %x axes=[1, 0] : f32[8, 4]
  %transpose = ten.transpose %x axes=[1, 0] : f32[8, 4]
  // CHECK-NEXT: ten.slice %x, %n starts=[0, 7] steps=[1, -2] moving=[0] : f32[1, 4]
  %slice = ten.slice %x, %n starts=[0, 7] steps=[1, -2] moving=[0] : f32[1, 4]
  // CHECK-NEXT: ten.update %x, %slice starts=[1, 1] steps=[1, 1] : f32[4, 8]
  %update = ten.update %x, %slice starts=[1, 1] steps=[1, 1] : f32[4, 8]
  // CHECK-NEXT: ten.gather %x, %i : f32[2, 8]
  %gather = ten.gather %x, %i : f32[2, 8]
  // CHECK-NEXT: ten.scatter %x, %gather, %i combine="add" : f32[4, 8]
  %scatter = ten.scatter %x, %gather, %i combine="add" : f32[4, 8]
  // CHECK-NEXT: ten.concatenate %x, %gather axis=0 : f32[6, 8]
  %concatenate = ten.concatenate %x, %gather axis=0 : f32[6, 8]
  // CHECK-NEXT: ten.reduce %x combine="maximum" axes=[1] : f32[4]
  %reduce = ten.reduce %x combine="maximum" axes=[1] : f32[4]
  // CHECK-NEXT: ten.arg_reduce %x combine="minimum" axis=0 : i64[8]
  %search = ten.arg_reduce %x combine="minimum" axis=0 : i64[8]
  // CHECK-NEXT: ten.cumulative %x combine="add" axis=1 : f32[4, 8]
  %cumulative = ten.cumulative %x combine="add" axis=1 : f32[4, 8]
  // CHECK-NEXT: ten.contract %x, %gather over={{\[\[}}1, 1]] : f32[4, 2]
  %contract = ten.contract %x, %gather over=[[1, 1]] : f32[4, 2]
  // CHECK-NEXT: ten.library %x routine="sort" : f32[4, 8]
  %sorted = ten.library %x routine="sort" : f32[4, 8]
  // CHECK-NEXT: ten.check %ok, %n error="IndexError" message="index {} is \"bad\""
  ten.check %ok, %n error="IndexError" message="index {} is \"bad\""
  ten.return
}

// CHECK-LABEL: @rare
// CHECK-NEXT: %wide = ten.widening_contract %h, %h over={{\[\[0, 0\]\]}} : f32
// CHECK-NEXT: %y = ten.linear %wide : f32 (%a: f32) {
// CHECK:      } (%b: f32) {
ten.func @rare(%h: f16[4]) -> (f32) {
  %wide = ten.widening_contract %h, %h over=[[0, 0]] : f32
  %y = ten.linear %wide : f32 (%a: f32) {
    ten.return %a
  } (%b: f32) {
    ten.return %b
  }
  ten.return %y
}
