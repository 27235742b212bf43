// RUN: tenfold opt %s -p canonicalize-broadcasts,dce | filecheck %s

// CHECK-LABEL: @implicit_becomes_explicit
// CHECK-NEXT: %[[ROW:.*]] = ten.broadcast %row axes=[1] : f32[4, 8]
// CHECK-NEXT: ten.add %x, %[[ROW]] : f32[4, 8]
ten.func @implicit_becomes_explicit(%x: f32[4, 8], %row: f32[8]) -> (f32[4, 8]) {
  %y = ten.add %x, %row : f32[4, 8]
  ten.return %y
}

// CHECK-LABEL: @new_axes_and_broadcasts_merge
// CHECK-NEXT: %[[WIDE:.*]] = ten.broadcast %x axes=[1] : f32[2, 4, 8]
// CHECK-NEXT: ten.return %[[WIDE]]
ten.func @new_axes_and_broadcasts_merge(%x: f32[4]) -> (f32[2, 4, 8]) {
  %a = ten.reshape %x : f32[4, 1]
  %b = ten.broadcast %a axes=[0, 1] : f32[4, 8]
  %c = ten.broadcast %b axes=[1, 2] : f32[2, 4, 8]
  ten.return %c
}

// CHECK-LABEL: @work_moves_in_front
// CHECK-NEXT: %[[EXP:.*]] = ten.exp %x : f32[8]
// CHECK-NEXT: %[[SUM:.*]] = ten.add %[[EXP]], %s : f32[8]
// CHECK-NEXT: ten.broadcast %[[SUM]] axes=[1] : f32[1000, 8]
ten.func @work_moves_in_front(%x: f32[8], %s: f32) -> (f32[1000, 8]) {
  %a = ten.broadcast %x axes=[1] : f32[1000, 8]
  %b = ten.exp %a : f32[1000, 8]
  %c = ten.broadcast %s : f32[1000, 8]
  %d = ten.add %b, %c : f32[1000, 8]
  ten.return %d
}
