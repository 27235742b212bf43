builtin.module {
  ten.func @arrays(%x: f64[4, 6], %w: f64[6, 6], %at: i64[3]) -> (f64[48, 48], f64[3, 7], i64[4, 6], c128[6]) {
    %0 = ten.transpose %w axes=[1, 0] : f64[6, 6]
    %1 = ten.contract %x, %0 over=[[1, 0]] : f64[4, 6]
    %2 = ten.tanh %1 : f64[4, 6]
    %3 = ten.reduce %2 combine="maximum" axes=[1] : f64[4]
    %4 = ten.reshape %3 : f64[4, 1]
    %5 = ten.subtract %2, %4 : f64[4, 6]
    %6 = ten.exp %5 : f64[4, 6]
    %7 = ten.reduce %6 combine="add" axes=[1] : f64[4]
    %8 = ten.reshape %7 : f64[4, 1]
    %9 = ten.divide %6, %8 : f64[4, 6]
    %10 = ten.slice %x starts=[3, 0] steps=[-2, 1] : f64[2, 6]
    %11 = ten.concatenate %9, %10 axis=0 : f64[6, 6]
    %12 = ten.constant 0 : i64
    %13 = ten.constant 9 : i64
    %14 = ten.constant 1 : i64
    %15 = ten.constant 9.0 : f64
    %16 = ten.constant 9.0 : f64
    %17 = ten.constant 0.0 : f64
    %18 = ten.equal %15, %17 : bool
    %19 = ten.constant 0.0 : f64
    %20 = ten.not_equal %16, %19 : bool
    %21 = ten.bitwise_and %18, %20 : bool
    %22 = ten.signbit %15 : bool
    %23 = ten.invert %22 : bool
    %24 = ten.bitwise_and %21, %23 : bool
    %25 = ten.ceil %15 : f64
    %26 = ten.constant 1.0 : f64
    %27 = ten.select %24, %26, %25 : f64
    %28 = ten.constant 0 : i64
    %29 = ten.constant 1 : i64
    %30 = ten.iota : i64[9]
    %31 = ten.subtract %29, %28 : i64
    %32 = ten.multiply %30, %31 : i64[9]
    %33 = ten.add %28, %32 : i64[9]
    %34 = ten.cast %33 : f64[9]
    %35 = ten.reduce %at combine="minimum" axes=[0] : i64
    %36 = ten.reduce %at combine="maximum" axes=[0] : i64
    %37 = ten.constant 4 : i64
    %38 = ten.greater_equal %36, %37 : bool
    %39 = ten.select %38, %36, %35 : i64
    %40 = ten.constant -4 : i64
    %41 = ten.greater_equal %35, %40 : bool
    %42 = ten.constant 4 : i64
    %43 = ten.less %36, %42 : bool
    %44 = ten.bitwise_and %41, %43 : bool
    ten.check %44, %39 error="IndexError" message="index {} is out of bounds for axis 0 with size 4"
    %45 = ten.constant 0 : i64
    %46 = ten.less %at, %45 : bool[3]
    %47 = ten.constant 4 : i64
    %48 = ten.add %at, %47 : i64[3]
    %49 = ten.select %46, %48, %at : i64[3]
    %50 = ten.broadcast %34 axes=[1] : f64[3, 9]
    %51 = ten.reshape %11 : f64[4, 9]
    %52 = ten.scatter %51, %50, %49 combine="add" : f64[4, 9]
    %53 = ten.reshape %11 : f64[4, 9]
    %54 = ten.reshape %52 : f64[6, 6]
    %55 = ten.constant 0.5 : f64
    %56 = ten.broadcast %55 : f64[2, 2]
    %57 = ten.reshape %54 : f64[4, 9]
    %58 = ten.update %57, %56 starts=[1, 0] steps=[1, 1] : f64[4, 9]
    %59 = ten.reshape %58 : f64[6, 6]
    %60 = ten.reshape %59 : f64[4, 9]
    %61 = ten.gather %60, %49 : f64[3, 9]
    %62 = ten.iota : i64[3]
    %63 = ten.broadcast %62 axes=[0] : i64[3, 7, 3]
    %64 = ten.iota : i64[7]
    %65 = ten.broadcast %64 axes=[1] : i64[3, 7, 3]
    %66 = ten.iota : i64[3]
    %67 = ten.broadcast %66 axes=[2] : i64[3, 7, 3]
    %68 = ten.add %65, %67 : i64[3, 7, 3]
    %69 = ten.gather %61, %63, %68 : f64[3, 7, 3]
    %70 = ten.reduce %69 combine="add" axes=[2] : f64[3, 7]
    %71 = ten.constant 3.0 : f64
    %72 = ten.divide %70, %71 : f64[3, 7]
    %73 = ten.cast %x : f32[4, 6]
    %74 = ten.bitcast %73 : i32[4, 6]
    %75 = ten.constant 23 : i32
    %76 = ten.right_shift %74, %75 : i32[4, 6]
    %77 = ten.broadcast %x axes=[1, 3] : f64[12, 4, 8, 6]
    %78 = ten.reshape %77 : f64[48, 48]
    %79 = ten.broadcast %w axes=[1, 3] : f64[8, 6, 8, 6]
    %80 = ten.reshape %79 : f64[48, 48]
    %81 = ten.contract %78, %80 over=[[1, 0]] : f64[48, 48]
    %82 = ten.library %72 routine="sort" : f64[3, 7]
    %83 = ten.cumulative %82 combine="add" axis=1 : f64[3, 7]
    %84 = ten.constant 0.0 : f64
    %85 = ten.greater %x, %84 : bool[4, 6]
    %86 = ten.arg_reduce %x combine="maximum" axis=0 : i64[6]
    %87 = ten.cast %76 : i64[4, 6]
    %88 = ten.select %85, %87, %86 : i64[4, 6]
    %89 = ten.constant [(0.0, 1.0), (2.0, 0.0), (3.0, 0.0), (4.0, 0.0), (5.0, 0.0), (6.0, 0.0)] : c128[6]
    %90 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 6]
    %91 = ten.reshape %90 : f64[6]
    %92 = ten.cast %91 : c128[6]
    %93 = ten.multiply %92, %89 : c128[6]
    ten.return %81, %83, %88, %93
  }
}
