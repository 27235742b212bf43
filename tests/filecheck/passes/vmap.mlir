// RUN: tenfold opt %s -p vmap,cse,dce | filecheck %s

// CHECK-LABEL: @shared_work_stays_unbatched
// CHECK-NEXT: ten.transpose %xs axes=[1, 0] : f32[8, 4]
// CHECK-NEXT: ten.exp %w : f32[4]
// CHECK-NEXT: ten.multiply {{.*}} : f32[8, 4]
// CHECK-NEXT: ten.reduce {{.*}} axes=[1] : f32[8]
// CHECK-NEXT: ten.return
ten.func @shared_work_stays_unbatched(%xs: f32[4, 8], %w: f32[4]) -> (f32[8]) {
  %ys = ten.vmap %xs, %w axes=[1, none] size=8 : f32[8] (%x: f32[4], %v: f32[4]) {
    %e = ten.exp %v : f32[4]
    %p = ten.multiply %x, %e : f32[4]
    %y = ten.reduce %p combine="add" axes=[0] : f32
    ten.return %y
  }
  ten.return %ys
}

// CHECK-LABEL: @one_large_product
// CHECK-NEXT: ten.contract %xs, %w over={{\[\[}}1, 1]] : f32[8, 3]
// CHECK-NEXT: ten.return
ten.func @one_large_product(%w: f32[3, 4], %xs: f32[8, 4]) -> (f32[8, 3]) {
  %ys = ten.vmap %w, %xs axes=[none, 0] size=8 : f32[8, 3] (%m: f32[3, 4], %x: f32[4]) {
    %y = ten.contract %m, %x over=[[1, 0]] : f32[3]
    ten.return %y
  }
  ten.return %ys
}

// CHECK-LABEL: @a_mapped_shift_gathers
// CHECK: ten.maximum
// CHECK: %[[ROOM:.*]] = ten.constant 7 : i64
// CHECK: ten.minimum %{{.*}}, %[[ROOM]] : i64[8, 1]
// CHECK: ten.gather %table, %{{.*}} : f32[8, 3, 5]
ten.func @a_mapped_shift_gathers(%table: f32[10, 5], %shifts: i64[8]) -> (f32[8, 3, 5]) {
  %ys = ten.vmap %table, %shifts axes=[none, 0] size=8 : f32[8, 3, 5] (%x: f32[10, 5], %i: i64) {
    %y = ten.slice %x, %i starts=[0, 0] steps=[1, 1] moving=[0] : f32[3, 5]
    ten.return %y
  }
  ten.return %ys
}

// CHECK-LABEL: @a_check_in_a_branch_is_masked
// CHECK-NOT: ten.cond
// CHECK: %[[TAKEN:.*]] = ten.equal {{.*}} : bool[8]
// CHECK: %[[FAILS:.*]] = ten.invert %oks
// CHECK: ten.bitwise_and %[[FAILS]], %[[TAKEN]]
// CHECK: ten.check
// CHECK: ten.select {{.*}} : bool[8]
ten.func @a_check_in_a_branch_is_masked(%ways: i64[8], %oks: bool[8]) -> (bool[8]) {
  %ys = ten.vmap %ways, %oks axes=[0, 0] size=8 : bool[8] (%way: i64, %ok: bool) {
    %y = ten.cond %way, %ok : bool (%a: bool) {
      ten.check %a error="ValueError" message="refused"
      ten.return %a
    } (%b: bool) {
      %c = ten.invert %b : bool
      ten.return %c
    }
    ten.return %y
  }
  ten.return %ys
}

// CHECK-LABEL: @a_loop_runs_until_all_finish
// CHECK: ten.while {{.*}} carries=2 : f32[8], bool[8] (%[[X:.*]]: f32[8], %[[RUNNING:.*]]: bool[8]) {
// CHECK: %[[NEXT:.*]] = ten.sqrt %[[X]]
// CHECK: ten.select %[[RUNNING]], %[[NEXT]], %[[X]]
// CHECK: ten.reduce {{.*}} combine="bitwise_or"
ten.func @a_loop_runs_until_all_finish(%starts: bool[8], %xs: f32[8]) -> (f32[8]) {
  %ys = ten.vmap %starts, %xs axes=[0, 0] size=8 : f32[8] (%start: bool, %x: f32) {
    %y = ten.while %start, %x carries=1 : f32 (%old: f32) {
      %new = ten.sqrt %old : f32
      %go_on = ten.less %new, %old : bool
      ten.return %go_on, %new
    }
    ten.return %y
  }
  ten.return %ys
}

// CHECK-LABEL: @nested
// CHECK-NOT: ten.vmap
// CHECK: ten.add {{.*}} : f32[2, 3]
ten.func @nested(%xs: f32[2], %ys: f32[3]) -> (f32[2, 3]) {
  %table = ten.vmap %xs, %ys axes=[0, none] size=2 : f32[2, 3] (%x: f32, %all: f32[3]) {
    %row = ten.vmap %x, %all axes=[none, 0] size=3 : f32[3] (%a: f32, %b: f32) {
      %sum = ten.add %a, %b : f32
      ten.return %sum
    }
    ten.return %row
  }
  ten.return %table
}
