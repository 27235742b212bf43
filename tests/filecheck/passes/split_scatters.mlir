// RUN: tenfold opt %s -p split-scatters,dce | filecheck %s

// CHECK-LABEL: @histogram
// CHECK: ten.scatter {{.*}} combine="add" : i64[4, 10]
// CHECK: ten.reduce {{.*}} combine="add" axes=[0] : i64[10]
// CHECK: ten.scatter {{.*}} combine="add" : i64[10]
// CHECK: ten.add %table
ten.func @histogram(%table: i64[10], %new: i64[100003], %at: i64[100003]) -> (i64[10]) {
  %y = ten.scatter %table, %new, %at combine="add" : i64[10]
  ten.return %y
}

// CHECK-LABEL: @floats_keep_their_order
// CHECK-NEXT: ten.scatter %table, %new, %at
ten.func @floats_keep_their_order(%table: f32[10], %new: f32[100003], %at: i64[100003]) -> (f32[10]) {
  %y = ten.scatter %table, %new, %at combine="add" : f32[10]
  ten.return %y
}
