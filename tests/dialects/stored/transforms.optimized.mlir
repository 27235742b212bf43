builtin.module {
  ten.func @transforms(%x: f64[4, 6], %w: f64[6, 6]) -> (f64[4, 6], f64[4, 6], f64[4, 6], f64[4, 6], f64[4]) {
    %0 = ten.constant 1.0 : f64
    %1 = ten.barrier %x : f64[4, 6]
    %2 = ten.barrier %w : f64[6, 6]
    %3 = ten.contract %1, %2 over=[[1, 0]] : f64[4, 6]
    %4 = ten.tanh %3 : f64[4, 6]
    %5 = ten.subtract %0, %4 : f64[4, 6]
    %6 = ten.add %0, %4 : f64[4, 6]
    %7 = ten.multiply %5, %6 : f64[4, 6]
    %8 = ten.contract %7, %2 over=[[1, 1]] : f64[4, 6]
    %9 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 1]
    %10 = ten.reshape %9 : f64
    %11 = ten.constant true : bool
    ten.callback %11, %10 target="first {}"
    %12 = ten.cos %x : f64[4, 6]
    %13 = ten.scale %x, %12 : f64[4, 6]
    %14 = ten.contract %x, %w over=[[1, 0]] : f64[4, 6]
    %15 = ten.constant 3.0 : f64
    %16 = ten.multiply %15, %x : f64[4, 6]
    %17 = ten.constant 5.0 : f64
    %18 = ten.multiply %17, %x : f64[4, 6]
    %19 = ten.multiply %18, %x : f64[4, 6]
    %20 = ten.add %19, %16 : f64[4, 6]
    %21 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 6]
    %22 = ten.slice %w starts=[0, 0] steps=[1, 1] : f64[1, 3]
    %23 = ten.reshape %21 : f64[1, 6, 1, 1]
    %24 = ten.reshape %22 : f64[3, 1, 1, 1]
    %25 = ten.windows %23 axes=[1] sizes=[3] strides=[1] dilations=[1] : f64[1, 4, 1, 1, 3]
    %26 = ten.contract %25, %24 over=[[4, 0], [3, 1]] batch=[[2, 2]] : f64[1, 1, 4, 1]
    %27 = ten.transpose %26 axes=[1, 2, 0, 3] : f64[1, 4, 1, 1]
    %28 = ten.reshape %27 : f64[4]
    ten.return %8, %13, %14, %20, %28
  }
}
