// RUN: tenfold opt %s -p fuse-producers,bufferize,reserve-rows | filecheck %s
// RUN: tenfold opt %s -p fuse | filecheck %s --check-prefix KERNEL

// The loop's carry starts as no rows at all. Each step reserves those that it writes.
// CHECK-LABEL: loop.func @grown
// CHECK: loop.reserve outs(%[[CARRY:.*]]) rows=0 keeps=false
// CHECK: loop.while
// CHECK: loop.bind_size %{{.*}} k from_data
// CHECK: loop.reserve outs(%[[CARRY]]) rows=k overwritten=0
// CHECK: loop.bind_size %{{.*}} m from_data
// CHECK: loop.reserve outs(%[[CARRY]]) rows=m
// KERNEL: kernel.reserve %{{.*}} rows=k overwritten=0
// KERNEL: kernel.new_result
ten.func @grown(%n: i64) -> (i64[m]) {
  %true = ten.constant true : bool
  %zero = ten.constant 0 : i64
  %empty = ten.broadcast %zero : i64[?]
  %length, %all = ten.while %true, %zero, %empty, %n carries=2 : i64, i64[?] (%i: i64, %so_far: i64[?], %stop: i64) {
    ten.bind_size %i k from_data
    %new = ten.iota : i64[k]
    %longer = ten.update %so_far, %new starts=[0] steps=[1] : i64[?]
    %one = ten.constant 1 : i64
    %next = ten.add %i, %one : i64
    %go_on = ten.less %next, %stop : bool
    ten.return %go_on, %next, %longer
  }
  ten.bind_size %length m from_data
  %result = ten.slice %all starts=[0] steps=[1] : i64[m]
  ten.return %result
}
