// RUN: tenfold opt %s -p attach-states | filecheck %s

// An argument that the state leaves out keeps its value, and so does each one before the first state.
// CHECK-LABEL: @straight
// CHECK:      ten.check %first, %x, %y into=[0, 1] error=
// CHECK-NOT:  ten.frame_state
// CHECK:      ten.check %second, %a, %y, %first into=[0, 1, none] state=2 error=
ten.func @straight(%x: f32[4], %y: f32[4], %first: bool, %second: bool) -> (f32[4] into=0, f32[4] into=1) {
  ten.check %first error="ValueError" message="first"
  %a = ten.negative %x : f32[4]
  ten.frame_state %a, %first into=[0, none] state=2
  ten.check %second error="ValueError" message="second"
  %b = ten.negative %y : f32[4]
  ten.return %a, %b
}

// A state goes into a loop as an invariant. One that is declared inside ends with its block.
// CHECK-LABEL: @nested
// CHECK:      ten.scan %flags, %a length=4 {{.*}}(%flag: bool, [[INNER:%\w+]]: f32[4])
// CHECK-NEXT:   ten.check %flag, [[INNER]] into=[0] error=
// CHECK-NEXT:   ten.check %flag, [[INNER]], %flag into=[0, none] state=0 error=
// CHECK:      ten.check %last, %a into=[0] error=
ten.func @nested(%x: f32[4], %flags: bool[4], %last: bool) -> (f32[4] into=0) {
  %a = ten.negative %x : f32[4]
  ten.frame_state %a into=[0]
  ten.scan %flags, %a length=4 carries=0 sequences=1 (%flag: bool, %same: f32[4]) {
    ten.check %flag error="ValueError" message="outer"
    ten.frame_state %same, %flag into=[0, none] state=0
    ten.check %flag error="ValueError" message="inner"
    ten.return
  }
  ten.check %last error="ValueError" message="last"
  ten.return %a
}
