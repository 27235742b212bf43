// RUN: tenfold opt %s | tenfold opt | filecheck %s
// RUN: tenfold opt %s --print-op-generic | tenfold opt | filecheck %s

// CHECK: kernel.func @rows(%x: f32[32], %at: i64[4], %y: f32[4]) {
kernel.func @rows(%x: f32[32], %at: i64[4], %y: f32[4]) {
  // CHECK-NEXT: kernel.parallel %i < 4 {
  kernel.parallel %i < 4 {
    // CHECK-NEXT: %row = kernel.local : f32[8]
    %row = kernel.local : f32[8]
    // CHECK-NEXT: %raw = kernel.load %at[-%i + 3] : i64
    %raw = kernel.load %at[3 - %i] : i64
    // CHECK-NEXT: %safe = kernel.clamp %raw < 4
    %safe = kernel.clamp %raw < 4
    // CHECK-NEXT: %sum = kernel.parallel %j < 8 reduce=["add"] : f32 {
    %sum = kernel.parallel %j < 8 reduce=["add"] : f32 {
      // Index expressions are simplified as they are read, from their variables' ranges.
      // CHECK-NEXT: kernel.load %x[8 * %safe + %j] : f32
      %v = kernel.load %x[8 * %safe + ((%j + 8 * %i) mod 8)] : f32
      // CHECK-NEXT: kernel.position [(%j floordiv 2) + ((%j + 1) mod 3)]
      %p = kernel.position [(%j floordiv 2) + ((%j + 4) mod 3)]
      // CHECK-NEXT: kernel.store %v, %row[%j]
      kernel.store %v, %row[%j]
      // CHECK-NEXT: kernel.yield %v
      kernel.yield %v
    }
    kernel.store %sum, %y[%i]
  }
}

kernel.func @product(%a: f32[64], %c: f32[64]) {
  // CHECK: kernel.matmul %b < 1, %i < 8, %j < 8, %k < 8, %sum = %a[8 * %i + %k] * %a[8 * %j + %k] {
  kernel.matmul %b < 1, %i < 8, %j < 8, %k < 8, %sum = %a[8 * %i + %k] * %a[%k + 8 * %j] {
    kernel.store %sum, %c[8 * %i + %j]
  }
}

// CHECK: kernel.program @main {
kernel.program @main {
  // CHECK-NEXT: %x = kernel.argument shape=[5, 8] strides=[-8, 1] : f32[40]
  %x = kernel.argument shape=[5, 8] strides=[-8, 1] : f32[40]
  // CHECK-NEXT: %y = kernel.result shape=[4] strides=[1] : f32[4]
  %y = kernel.result shape=[4] strides=[1] : f32[4]
  // CHECK-NEXT: %at = kernel.data [3, 1, 0, 2] : i64[4]
  %at = kernel.data [3, 1, 0, 2] : i64[4]
  // CHECK-NEXT: %t = kernel.alloc offset=64 : f32[4]
  %t = kernel.alloc offset=64 : f32[4]
  // CHECK-NEXT: kernel.launch %x, %at, %t kernel="rows" offsets=[8, 0, 0]
  kernel.launch %x, %at, %t kernel="rows" offsets=[8, 0, 0]
  // CHECK-NEXT: kernel.library %t, %y routine="sort" outputs=1
  kernel.library %t, %y routine="sort" outputs=1 shapes=[[4], [4]] strides=[[1], [1]]
}

// CHECK-LABEL: @handled
// CHECK:      kernel.check %ok state=0 error="ValueError" message="no" {
// CHECK-NEXT:   kernel.save %ok shapes={{\[\[1\]\]}} strides={{\[\[1\]\]}}
kernel.program @handled {
  %ok = kernel.argument shape=[] strides=[] : bool[1]
  kernel.check %ok state=0 error="ValueError" message="no" {
    kernel.save %ok shapes=[[1]] strides=[[1]]
  }
}

// CHECK-LABEL: kernel.func @control
kernel.func @control(%x: f32[8]) {
  %first = kernel.load %x[0] : f32
  // CHECK: %a, %b = kernel.for %i < 8 iter_args(%p = %first, %q = %first) {
  %a, %b = kernel.for %i < 8 iter_args(%p = %first, %q = %first) {
    %v = kernel.load %x[%i] : f32
    %is_less = ten.less %p, %v : bool
    // CHECK: %grown = kernel.while %is_less iter_args(%r = %p) most_steps=9 {
    %grown = kernel.while %is_less iter_args(%r = %p) most_steps=9 {
      %next = ten.add %r, %q : f32
      %go_on = ten.less %next, %v : bool
      kernel.yield %go_on, %next
    }
    // CHECK: %kept = kernel.if %is_less : f32 {
    // CHECK-NEXT: kernel.yield %grown
    // CHECK-NEXT: } else {
    // CHECK-NEXT: kernel.return
    %kept = kernel.if %is_less : f32 {
      kernel.yield %grown
    } else {
      kernel.return
    }
    kernel.yield %q, %kept
  }
}
