builtin.module {
  ten.func @transforms(%x: f64[4, 6], %w: f64[6, 6]) -> (f64[4, 6], f64[4, 6], f64[4, 6], f64[4, 6], f64[4]) {
    %0 = ten.constant 1.0 : f64
    %1, %2 = ten.vjp %x, %w, %0 wrt=[0] of=[0] : f64, f64[4, 6] (%3: f64[4, 6], %4: f64[6, 6]) {
      %5 = ten.checkpoint %3, %4 : f64[4, 6] (%6: f64[4, 6], %7: f64[6, 6]) {
        %8 = ten.contract %6, %7 over=[[1, 0]] : f64[4, 6]
        %9 = ten.tanh %8 : f64[4, 6]
        ten.return %9
      }
      %10 = ten.reduce %5 combine="add" axes=[0, 1] : f64
      ten.return %10
    }
    %11 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 1]
    %12 = ten.reshape %11 : f64
    %13 = ten.constant true : bool
    ten.callback %13, %12 target="first {}"
    %14, %15 = ten.jvp %x, %x wrt=[0] of=[0] : f64[4, 6], f64[4, 6] (%16: f64[4, 6]) {
      %17 = ten.sin %16 : f64[4, 6]
      ten.return %17
    }
    %18 = ten.vmap %x, %w axes=[0, none] size=4 : f64[4, 6] (%19: f64[6], %20: f64[6, 6]) {
      %21 = ten.contract %19, %20 over=[[0, 0]] : f64[6]
      ten.return %21
    }
    %22 = ten.constant 1.0 : f64
    %23, %24 = ten.vjp %x, %22 wrt=[0] of=[0] : f64, f64[4, 6] (%25: f64[4, 6]) {
      %26 = ten.custom_jvp %25 wrt=[0] : f64[4, 6] (%27: f64[4, 6]) {
        %28 = ten.multiply %27, %27 : f64[4, 6]
        ten.return %28
      } (%29: f64[4, 6], %30: f64[4, 6]) {
        %31 = ten.multiply %29, %29 : f64[4, 6]
        %32 = ten.constant 3.0 : f64
        %33 = ten.multiply %32, %29 : f64[4, 6]
        %34 = ten.multiply %33, %30 : f64[4, 6]
        ten.return %31, %34
      }
      %35 = ten.custom_vjp %25 wrt=[0] : f64[4, 6] (%36: f64[4, 6]) {
        %37 = ten.multiply %36, %36 : f64[4, 6]
        ten.return %37
      } (%38: f64[4, 6]) {
        %39 = ten.multiply %38, %38 : f64[4, 6]
        ten.return %39, %38
      } (%40: f64[4, 6], %41: f64[4, 6], %42: f64[4, 6]) {
        %43 = ten.constant 5.0 : f64
        %44 = ten.multiply %43, %41 : f64[4, 6]
        %45 = ten.multiply %44, %41 : f64[4, 6]
        %46 = ten.multiply %45, %42 : f64[4, 6]
        ten.return %46
      }
      %47 = ten.add %26, %35 : f64[4, 6]
      %48 = ten.stop_gradient %25 : f64[4, 6]
      %49 = ten.add %47, %48 : f64[4, 6]
      %50 = ten.reduce %49 combine="add" axes=[0, 1] : f64
      ten.return %50
    }
    %51 = ten.slice %x starts=[0, 0] steps=[1, 1] : f64[1, 6]
    %52 = ten.reshape %51 : f64[1, 6, 1]
    %53 = ten.slice %w starts=[0, 0] steps=[1, 1] : f64[1, 3]
    %54 = ten.reshape %53 : f64[3, 1, 1]
    %55 = ten.reshape %52 : f64[1, 6, 1, 1]
    %56 = ten.reshape %54 : f64[3, 1, 1, 1]
    %57 = ten.convolve %55, %56 gives="output" strides=[1] dilations=[1] pads=[0] : f64[1, 4, 1, 1]
    %58 = ten.reshape %57 : f64[1, 4, 1]
    %59 = ten.reshape %58 : f64[4]
    ten.return %2, %15, %18, %24, %59
  }
}
