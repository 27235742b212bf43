builtin.module {
  ten.func @control(%x: f64[4, 6], %w: f64[6, 6], %at: i64[3]) -> (f64[6], f64[4, 6] into=0) {
    %0 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 6]
    %1 = ten.reshape %0 : f64[6]
    %2 = ten.constant 0 : i64
    %3 = ten.constant 6 : i64
    %4 = ten.constant -6 : i64
    %5, %6 = ten.scan %2, %1, %w length=40 carries=2 : i64, f64[6] (%7: i64, %8: f64[6], %9: f64[6, 6]) {
      %10 = ten.sin %8 : f64[6]
      %11 = ten.constant 6 : i64
      %12 = ten.remainder %7, %11 : i64
      %13 = ten.slice %9, %12 starts=[0, 0] steps=[1, 1] moving=[0] : f64[1, 6]
      %14 = ten.reshape %13 : f64[6]
      %15 = ten.add %10, %14 : f64[6]
      %16 = ten.constant 1 : i64
      %17 = ten.add %7, %16 : i64
      ten.return %17, %15
    }
    %18 = ten.reduce %6 combine="add" axes=[0] : f64
    %19 = ten.constant 20.0 : f64
    %20 = ten.less %18, %19 : bool
    %21 = ten.while %20, %6 carries=1 : f64[6] (%22: f64[6]) {
      %23 = ten.absolute %22 : f64[6]
      %24 = ten.constant 2.0 : f64
      %25 = ten.multiply %23, %24 : f64[6]
      %26 = ten.reduce %25 combine="add" axes=[0] : f64
      %27 = ten.constant 20.0 : f64
      %28 = ten.less %26, %27 : bool
      ten.return %28, %25
    }
    %29 = ten.slice %21 starts=[0] steps=[1] : f64[1]
    %30 = ten.reshape %29 : f64
    %31 = ten.slice %21 starts=[1] steps=[1] : f64[1]
    %32 = ten.reshape %31 : f64
    %33 = ten.greater %30, %32 : bool
    %34 = ten.cast %33 : i64
    %35 = ten.cond %34, %x, %21 : f64[4, 6] (%36: f64[4, 6], %37: f64[6]) {
      %38 = ten.broadcast %37 axes=[1] : f64[4, 6]
      %39 = ten.subtract %36, %38 : f64[4, 6]
      ten.return %39
    } (%40: f64[4, 6], %41: f64[6]) {
      %42 = ten.library %41 routine="sort" : f64[6]
      %43 = ten.broadcast %42 axes=[1] : f64[4, 6]
      %44 = ten.add %40, %43 : f64[4, 6]
      ten.return %44
    }
    %45 = ten.slice %at starts=[0] steps=[1] : i64[1]
    %46 = ten.reshape %45 : i64
    %47 = ten.greater_equal %46, %4 : bool
    %48 = ten.less %46, %3 : bool
    %49 = ten.bitwise_and %47, %48 : bool
    ten.check %49, %46 error="IndexError" message="index {} is out of bounds for axis 0 with size 6"
    %50 = ten.less %46, %2 : bool
    %51 = ten.add %46, %3 : i64
    %52 = ten.select %50, %51, %46 : i64
    %53 = ten.slice %w, %52 starts=[0, 0] steps=[1, 1] moving=[0] : f64[1, 6]
    %54 = ten.reshape %53 : f64[6]
    %55 = ten.multiply %54, %21 : f64[6]
    ten.return %55, %35
  }
}
