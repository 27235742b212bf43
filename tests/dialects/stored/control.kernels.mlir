builtin.module {
  kernel.func @kernel0(%0: i64[1], %1: i64[1], %2: f64[6], %3: f64[6], %4: bool[1]) {
    %5 = ten.constant 0 : i64
    kernel.store %5, %0[0]
    kernel.store %5, %1[0]
    kernel.parallel %6 < 6 {
      %7 = kernel.load %3[%6] : f64
      kernel.store %7, %2[%6]
    }
    %8 = ten.constant true : bool
    kernel.store %8, %4[0]
  }
  kernel.func @kernel1(%0: f64[6], %1: i64[1], %2: f64[36], %3: i64[1], %4: bool[1]) {
    %5 = kernel.load %1[0] : i64
    %6 = ten.constant 1 : i64
    %7 = ten.multiply %5, %6 : i64
    %8 = ten.constant 0 : i64
    %9 = ten.add %7, %8 : i64
    %10 = ten.constant 6 : i64
    %11 = ten.remainder %9, %10 : i64
    %12 = kernel.clamp %11 < 6 proved=true
    kernel.parallel %13 < 6 {
      %14 = kernel.load %0[%13] : f64
      %15 = ten.sin %14 : f64
      %16 = kernel.load %2[6 * %12 + %13] : f64
      %17 = ten.add %15, %16 : f64
      kernel.store %17, %0[%13]
    }
    %18 = ten.add %9, %6 : i64
    kernel.store %18, %3[0]
    %19 = ten.add %5, %6 : i64
    kernel.store %19, %1[0]
    %20 = ten.constant 40 : i64
    %21 = ten.less %19, %20 : bool
    kernel.store %21, %4[0]
  }
  kernel.func @kernel2(%0: f64[6], %1: bool[1]) {
    %2 = kernel.parallel %3 < 6 reduce=["add"] : f64 {
      %4 = kernel.load %0[%3] : f64
      kernel.yield %4
    }
    %5 = ten.constant 20.0 : f64
    %6 = ten.less %2, %5 : bool
    kernel.store %6, %1[0]
  }
  kernel.func @kernel3(%0: f64[6], %1: bool[1]) {
    %2 = ten.constant 2.0 : f64
    %3 = kernel.parallel %4 < 6 reduce=["add"] : f64 {
      %5 = kernel.load %0[%4] : f64
      %6 = ten.absolute %5 : f64
      %7 = ten.multiply %6, %2 : f64
      kernel.store %7, %0[%4]
      kernel.yield %7
    }
    %8 = ten.constant 20.0 : f64
    %9 = ten.less %3, %8 : bool
    kernel.store %9, %1[0]
  }
  kernel.func @kernel4(%0: i64[1], %1: f64[2]) {
    %2 = kernel.load %1[0] : f64
    %3 = kernel.load %1[1] : f64
    %4 = ten.greater %2, %3 : bool
    %5 = ten.cast %4 : i64
    kernel.store %5, %0[0]
  }
  kernel.func @kernel5(%0: f64[24], %1: f64[24], %2: f64[6]) {
    kernel.parallel %3 < 4 {
      kernel.parallel %4 < 6 {
        %5 = kernel.load %1[6 * %3 + %4] : f64
        %6 = kernel.load %2[%4] : f64
        %7 = ten.subtract %5, %6 : f64
        kernel.store %7, %0[6 * %3 + %4]
      }
    }
  }
  kernel.func @kernel6(%0: f64[24], %1: f64[24], %2: f64[6]) {
    kernel.parallel %3 < 4 {
      kernel.parallel %4 < 6 {
        %5 = kernel.load %1[6 * %3 + %4] : f64
        %6 = kernel.load %2[%4] : f64
        %7 = ten.add %5, %6 : f64
        kernel.store %7, %0[6 * %3 + %4]
      }
    }
  }
  kernel.func @kernel7(%0: i64[1], %1: i64[1], %2: bool[1]) {
    %3 = kernel.load %1[0] : i64
    kernel.store %3, %0[0]
    %4 = ten.constant -6 : i64
    %5 = ten.greater_equal %3, %4 : bool
    %6 = ten.constant 6 : i64
    %7 = ten.less %3, %6 : bool
    %8 = ten.bitwise_and %5, %7 : bool
    kernel.store %8, %2[0]
  }
  kernel.func @kernel8(%0: f64[6], %1: i64[1], %2: f64[36], %3: f64[6], %4: f64[24], %5: f64[24]) {
    %6 = kernel.load %1[0] : i64
    %7 = ten.constant 0 : i64
    %8 = ten.less %6, %7 : bool
    %9 = ten.constant 6 : i64
    %10 = ten.add %6, %9 : i64
    %11 = ten.select %8, %10, %6 : i64
    %12 = kernel.clamp %11 < 6
    kernel.parallel %13 < 6 {
      %14 = kernel.load %2[6 * %12 + %13] : f64
      %15 = kernel.load %3[%13] : f64
      %16 = ten.multiply %14, %15 : f64
      kernel.store %16, %0[%13]
    }
    kernel.parallel %17 < 24 {
      %18 = kernel.load %5[%17] : f64
      kernel.store %18, %4[%17]
    }
  }
  kernel.program @control {
    %0 = kernel.argument shape=[4, 6] strides=[6, 1] : f64[24]
    %1 = kernel.argument shape=[6, 6] strides=[6, 1] : f64[36]
    %2 = kernel.argument shape=[3] strides=[1] : i64[3]
    %3 = kernel.result shape=[6] strides=[1] : f64[6]
    %4 = kernel.alloc offset=0 : i64[1]
    %5 = kernel.alloc offset=64 : i64[1]
    %6 = kernel.alloc offset=128 : f64[6]
    %7 = kernel.alloc offset=192 : bool[1]
    kernel.launch %4, %5, %6, %0, %7 kernel="kernel0"
    kernel.while %7 most_steps=40 {
      kernel.launch %6, %4, %1, %5, %7 kernel="kernel1"
    }
    %8 = kernel.alloc offset=0 : bool[1]
    kernel.launch %6, %8 kernel="kernel2"
    kernel.while %8 {
      kernel.launch %6, %8 kernel="kernel3"
    }
    %9 = kernel.alloc offset=0 : i64[1]
    kernel.launch %9, %6 kernel="kernel4"
    %10 = kernel.alloc offset=192 : f64[24]
    kernel.switch %9 {
      kernel.launch %10, %0, %6 kernel="kernel5"
    } {
      %11 = kernel.alloc offset=0 : f64[6]
      kernel.library %6, %11 routine="sort" outputs=1 shapes=[[6], [6]] strides=[[1], [1]]
      kernel.launch %10, %0, %11 kernel="kernel6"
    }
    %12 = kernel.alloc offset=0 : i64[1]
    %13 = kernel.alloc offset=64 : bool[1]
    kernel.launch %12, %2, %13 kernel="kernel7"
    kernel.check %13, %12 error="IndexError" message="index {} is out of bounds for axis 0 with size 6"
    kernel.launch %3, %12, %1, %6, %0, %10 kernel="kernel8"
  }
}
