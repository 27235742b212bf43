builtin.module {
  ten.func @arrays(%x: f64[4, 6], %w: f64[6, 6], %at: i64[3]) -> (f64[48, 48], f64[3, 7], i64[4, 6], c128[6]) {
    %0 = ten.transpose %w axes=[1, 0] : f64[6, 6]
    %1 = ten.contract %x, %0 over=[[1, 0]] : f64[4, 6]
    %2 = ten.tanh %1 : f64[4, 6]
    %3 = ten.reduce %2 combine="maximum" axes=[1] : f64[4]
    %4 = ten.broadcast %3 axes=[0] : f64[4, 6]
    %5 = ten.subtract %2, %4 : f64[4, 6]
    %6 = ten.exp %5 : f64[4, 6]
    %7 = ten.reduce %6 combine="add" axes=[1] : f64[4]
    %8 = ten.broadcast %7 axes=[0] : f64[4, 6]
    %9 = ten.divide %6, %8 : f64[4, 6]
    %10 = ten.slice %x starts=[3, 0] steps=[-2, 1] : f64[2, 6]
    %11 = ten.concatenate %9, %10 axis=0 : f64[6, 6]
    %12 = ten.constant 0 : i64
    %13 = ten.constant 0.0 : f64
    %14 = ten.iota : i64[9]
    %15 = ten.cast %14 : f64[9]
    %16 = ten.reduce %at combine="minimum" axes=[0] : i64
    %17 = ten.reduce %at combine="maximum" axes=[0] : i64
    %18 = ten.constant 4 : i64
    %19 = ten.greater_equal %17, %18 : bool
    %20 = ten.select %19, %17, %16 : i64
    %21 = ten.constant -4 : i64
    %22 = ten.greater_equal %16, %21 : bool
    %23 = ten.less %17, %18 : bool
    %24 = ten.bitwise_and %22, %23 : bool
    ten.check %24, %20 error="IndexError" message="index {} is out of bounds for axis 0 with size 4"
    %25 = ten.less %at, %12 : bool[3]
    %26 = ten.add %at, %18 : i64[3]
    %27 = ten.select %25, %26, %at : i64[3]
    %28 = ten.broadcast %15 axes=[1] : f64[3, 9]
    %29 = ten.reshape %11 : f64[4, 9]
    %30 = ten.scatter %29, %28, %27 combine="add" : f64[4, 9]
    %31 = ten.constant 0.5 : f64
    %32 = ten.broadcast %31 : f64[2, 2]
    %33 = ten.update %30, %32 starts=[1, 0] steps=[1, 1] : f64[4, 9]
    %34 = ten.gather %33, %27 : f64[3, 9]
    %35 = ten.iota : i64[3]
    %36 = ten.broadcast %35 axes=[0] : i64[3, 7, 3]
    %37 = ten.iota : i64[7]
    %38 = ten.broadcast %37 axes=[0] : i64[7, 3]
    %39 = ten.broadcast %35 axes=[1] : i64[7, 3]
    %40 = ten.add %38, %39 : i64[7, 3]
    %41 = ten.broadcast %40 axes=[1, 2] : i64[3, 7, 3]
    %42 = ten.gather %34, %36, %41 : f64[3, 7, 3]
    %43 = ten.reduce %42 combine="add" axes=[2] : f64[3, 7]
    %44 = ten.constant 3.0 : f64
    %45 = ten.divide %43, %44 : f64[3, 7]
    %46 = ten.cast %x : f32[4, 6]
    %47 = ten.bitcast %46 : i32[4, 6]
    %48 = ten.constant 23 : i32
    %49 = ten.right_shift %47, %48 : i32[4, 6]
    %50 = ten.broadcast %x axes=[1, 3] : f64[12, 4, 8, 6]
    %51 = ten.reshape %50 : f64[48, 48]
    %52 = ten.broadcast %w axes=[1, 3] : f64[8, 6, 8, 6]
    %53 = ten.reshape %52 : f64[48, 48]
    %54 = ten.contract %51, %53 over=[[1, 0]] : f64[48, 48]
    %55 = ten.library %45 routine="sort" : f64[3, 7]
    %56 = ten.cumulative %55 combine="add" axis=1 : f64[3, 7]
    %57 = ten.greater %x, %13 : bool[4, 6]
    %58 = ten.arg_reduce %x combine="maximum" axis=0 : i64[6]
    %59 = ten.cast %49 : i64[4, 6]
    %60 = ten.broadcast %58 axes=[1] : i64[4, 6]
    %61 = ten.select %57, %59, %60 : i64[4, 6]
    %62 = ten.constant [(0.0, 1.0), (2.0, 0.0), (3.0, 0.0), (4.0, 0.0), (5.0, 0.0), (6.0, 0.0)] : c128[6]
    %63 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 6]
    %64 = ten.reshape %63 : f64[6]
    %65 = ten.cast %64 : c128[6]
    %66 = ten.multiply %65, %62 : c128[6]
    ten.return %54, %56, %61, %66
  }
}
