// RUN: tenfold opt %s | tenfold opt | filecheck %s

// CHECK-LABEL: loop.func @steps into=[0, none] {
loop.func @steps into=[0, none] {
  // CHECK-NEXT: %x = loop.argument strides=[1] written=true : f32[4]
  %x = loop.argument strides=[1] written=true : f32[4]
  %which = loop.argument strides=[] : i64
  %ok = loop.argument strides=[] : bool
  %y = loop.result strides=[1] : f32[4]
  // CHECK: %table = loop.constant [1.0, 2.0, 3.0, 4.0] : f32[4]
  %table = loop.constant [1.0, 2.0, 3.0, 4.0] : f32[4]
  %no = loop.constant false : bool
  %sorted = loop.alloc : f32[4]
  %picked = loop.alloc : f32[4]
  %flag = loop.alloc : bool
  // CHECK: loop.library ins(%x) outs(%sorted) routine="sort"
  loop.library ins(%x) outs(%sorted) routine="sort"
  // CHECK-NEXT: loop.check ins(%ok, %sorted) captures=1 state=0 error="ValueError" message="bad" {
  loop.check ins(%ok, %sorted) captures=1 state=0 error="ValueError" message="bad" {
    loop.copy ins(%sorted) outs(%x)
    // CHECK: loop.save ins(%sorted)
    loop.save ins(%sorted)
  }
  // CHECK: loop.callback ins(%ok, %sorted) target="sorted"
  loop.callback ins(%ok, %sorted) target="sorted"
  // CHECK-NEXT: loop.generic () purpose="init" {
  loop.generic () purpose="init" {
    v0 = load %ok : bool
    store v0, %flag
  }
  // CHECK: loop.while ins(%no) outs(%flag) most_steps=1 {
  loop.while ins(%no) outs(%flag) most_steps=1 {
    loop.copy ins(%no) outs(%flag)
  }
  // CHECK: loop.switch ins(%which, %table, %sorted) outs(%picked) {
  loop.switch ins(%which, %table, %sorted) outs(%picked) {
    loop.copy ins(%table) outs(%picked)
  } {
    loop.copy ins(%sorted) outs(%picked)
  }
  // CHECK:      loop.generic (sequential i0 < 4) accumulate="add" {
  // CHECK-NEXT:   v0 = position [(i0 floordiv 2)]
  // CHECK-NEXT:   s0 = clamp v0 < 4 proved
  // CHECK-NEXT:   v2 = cast v0 : f32
  // CHECK-NEXT:   store v2, %picked[s0]
  loop.generic (sequential i0 < 4) accumulate="add" {
    half = position [(i0 floordiv 2)]
    s0 = clamp half < 4 proved
    number = cast half : f32
    store number, %picked[s0]
  }
  loop.copy ins(%sorted, %picked) outs(%x, %y)
}

// CHECK-LABEL: loop.func @fused
loop.func @fused into=[none] {
  %a = loop.argument strides=[4, 1] : f32[8, 4]
  %y = loop.result strides=[1] : f32[8]
  // CHECK:      loop.kernel {
  // CHECK-NEXT:   %sum = loop.register strides=[] : f32
  // CHECK-NEXT:   %tile = loop.local strides=[1] depth=1 : f32[32]
  // CHECK-NEXT:   loop.for i0 < 2 {
  // CHECK-NEXT:     loop.with_epilogue {
  // CHECK-NEXT:       loop.nest (i0 < 2, i1 < 4, i2 < 8) {
  // CHECK-NEXT:         v0 = matmul i3 < 4, %a[16 * i0 + 4 * i1 + i3], %a[4 * i2 + i3] guard=0 : f32
  loop.kernel {
    %sum = loop.register strides=[] : f32
    %tile = loop.local strides=[1] depth=1 : f32[32]
    loop.for i0 < 2 {
      loop.with_epilogue {
        loop.nest (i0 < 2, i1 < 4, i2 < 8) {
          v0 = matmul i3 < 4, %a[16 * i0 + 4 * i1 + i3], %a[4 * i2 + i3] guard=0 : f32
          store v0, %sum[0]
        }
        loop.nest (i0 < 2, i1 < 4, i2 < 8) {
          v0 = load %sum[0] : f32
          v1 = tanh v0 : f32
          store v1, %tile[8 * i1 + i2]
        }
      }
      // CHECK: loop.nest (i0 < 2, i1 < 4, reduction i2 < 8) combine="maximum" {
      loop.nest (i0 < 2, i1 < 4, reduction i2 < 8) combine="maximum" {
        v0 = load %tile[8 * i1 + i2] : f32
        store v0, %y[4 * i0 + i1]
      }
    }
  }
}
