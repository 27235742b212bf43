builtin.module {
  ten.func @control(%x: f64[4, 6], %w: f64[6, 6], %at: i64[3]) -> (f64[6], f64[4, 6] into=0) {
    %0 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 6]
    %1 = ten.reshape %0 : f64[6]
    %2 = ten.constant true : bool
    %3 = ten.constant 0 : i64
    %4, %5, %6 = ten.scan %3, %1, %2, %w length=40 carries=3 : i64, f64[6], bool (%7: i64, %8: f64[6], %9: bool, %10: f64[6, 6]) {
      %11 = ten.sin %8 : f64[6]
      %12 = ten.constant 6 : i64
      %13 = ten.constant 0 : i64
      %14 = ten.not_equal %12, %13 : bool
      %15 = ten.remainder %7, %12 : i64
      %16 = ten.constant -6 : i64
      %17 = ten.greater_equal %15, %16 : bool
      %18 = ten.constant 6 : i64
      %19 = ten.less %15, %18 : bool
      %20 = ten.bitwise_and %17, %19 : bool
      ten.check %20, %15 error="IndexError" message="index {} is out of bounds for axis 0 with size 6"
      %21 = ten.constant 0 : i64
      %22 = ten.less %15, %21 : bool
      %23 = ten.constant 6 : i64
      %24 = ten.add %15, %23 : i64
      %25 = ten.select %22, %24, %15 : i64
      %26 = ten.slice %10, %25 starts=[0, 0] steps=[1, 1] moving=[0] : f64[1, 6]
      %27 = ten.reshape %26 : f64[6]
      %28 = ten.add %11, %27 : f64[6]
      %29 = ten.constant false : bool
      %30 = ten.constant 1 : i64
      %31 = ten.add %7, %30 : i64
      ten.return %31, %28, %29
    }
    %32 = ten.reduce %5 combine="add" axes=[0] : f64
    %33 = ten.constant 20.0 : f64
    %34 = ten.less %32, %33 : bool
    %35 = ten.constant true : bool
    %36, %37 = ten.while %34, %5, %35 carries=2 : f64[6], bool (%38: f64[6], %39: bool) {
      %40 = ten.absolute %38 : f64[6]
      %41 = ten.constant 2.0 : f64
      %42 = ten.multiply %40, %41 : f64[6]
      %43 = ten.reduce %42 combine="add" axes=[0] : f64
      %44 = ten.constant 20.0 : f64
      %45 = ten.less %43, %44 : bool
      %46 = ten.constant false : bool
      ten.return %45, %42, %46
    }
    %47 = ten.slice %36 starts=[0] steps=[1] : f64[1]
    %48 = ten.reshape %47 : f64
    %49 = ten.slice %36 starts=[1] steps=[1] : f64[1]
    %50 = ten.reshape %49 : f64
    %51 = ten.greater %48, %50 : bool
    %52 = ten.cast %51 : i64
    %53 = ten.cond %52, %x, %36 : f64[4, 6] (%54: f64[4, 6], %55: f64[6]) {
      %56 = ten.subtract %54, %55 : f64[4, 6]
      ten.return %56
    } (%57: f64[4, 6], %58: f64[6]) {
      %59 = ten.library %58 routine="sort" : f64[6]
      %60 = ten.add %57, %59 : f64[4, 6]
      ten.return %60
    }
    %61 = ten.slice %at starts=[0] steps=[1] : i64[1]
    %62 = ten.reshape %61 : i64
    %63 = ten.constant -6 : i64
    %64 = ten.greater_equal %62, %63 : bool
    %65 = ten.constant 6 : i64
    %66 = ten.less %62, %65 : bool
    %67 = ten.bitwise_and %64, %66 : bool
    ten.check %67, %62 error="IndexError" message="index {} is out of bounds for axis 0 with size 6"
    %68 = ten.constant 0 : i64
    %69 = ten.less %62, %68 : bool
    %70 = ten.constant 6 : i64
    %71 = ten.add %62, %70 : i64
    %72 = ten.select %69, %71, %62 : i64
    %73 = ten.slice %w, %72 starts=[0, 0] steps=[1, 1] moving=[0] : f64[1, 6]
    %74 = ten.reshape %73 : f64[6]
    %75 = ten.multiply %74, %36 : f64[6]
    ten.return %75, %53
  }
}
