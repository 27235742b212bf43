builtin.module {
  kernel.func @kernel0(%0: i64[3], %1: i64[3], %2: i64[1], %3: bool[1]) {
    %4 = ten.constant 0 : i64
    %5 = ten.constant 4 : i64
    %6, %7 = kernel.parallel %8 < 3 reduce=["minimum", "maximum"] : i64, i64 {
      %9 = kernel.load %0[%8] : i64
      %10 = ten.less %9, %4 : bool
      %11 = ten.add %9, %5 : i64
      %12 = ten.select %10, %11, %9 : i64
      kernel.store %12, %1[%8]
      kernel.yield %9, %9
    }
    %13 = ten.greater_equal %7, %5 : bool
    %14 = ten.select %13, %7, %6 : i64
    kernel.store %14, %2[0]
    %15 = ten.constant -4 : i64
    %16 = ten.greater_equal %6, %15 : bool
    %17 = ten.less %7, %5 : bool
    %18 = ten.bitwise_and %16, %17 : bool
    kernel.store %18, %3[0]
  }
  kernel.func @kernel1(%0: f64[2304], %1: f64[36]) {
    kernel.parallel %2 < 8 {
      kernel.parallel %3 < 6 {
        kernel.parallel %4 < 8 {
          kernel.parallel %5 < 6 {
            %6 = kernel.load %1[6 * %3 + %5] : f64
            kernel.store %6, %0[288 * %2 + 48 * %3 + 6 * %4 + %5]
          }
        }
      }
    }
  }
  kernel.func @kernel2(%0: f64[2304], %1: f64[24], %2: f64[2304]) {
    kernel.matmul %3 < 1, %4 < 48, %5 < 48, %6 < 48, %7 = %1[6 * (%4 mod 4) + (%6 mod 6)] * %2[48 * %6 + %5] {
      kernel.store %7, %0[48 * %4 + %5]
    }
  }
  kernel.func @kernel3(%0: i64[6], %1: f64[24]) {
    kernel.parallel %2 < 6 {
      %3 = kernel.parallel %4 < 4 reduce=["argmax"] : i64 {
        %5 = kernel.load %1[6 * %4 + %2] : f64
        kernel.yield %5
      }
      kernel.store %3, %0[%2]
    }
  }
  kernel.func @kernel4(%0: f64[24], %1: f64[36], %2: f64[24], %3: i64[24], %4: i64[6]) {
    %5 = ten.constant 0.0 : f64
    %6 = ten.constant 23 : i32
    kernel.parallel %7 < 4 {
      %8 = kernel.local : f64[6]
      %9 = kernel.local : f64[6]
      %10 = kernel.parallel %11 < 6 reduce=["maximum"] : f64 {
        %12 = kernel.parallel %13 < 6 reduce=["add_products"] : f64 {
          %14 = kernel.load %0[6 * %7 + %13] : f64
          %15 = kernel.load %1[6 * %11 + %13] : f64
          %16 = ten.multiply %14, %15 : f64
          kernel.yield %16
        }
        %17 = ten.tanh %12 : f64
        kernel.store %17, %8[%11]
        kernel.yield %17
      }
      %18 = kernel.parallel %19 < 6 reduce=["add"] : f64 {
        %20 = kernel.load %8[%19] : f64
        %21 = ten.subtract %20, %10 : f64
        %22 = ten.exp %21 : f64
        kernel.store %22, %9[%19]
        kernel.yield %22
      }
      kernel.parallel %23 < 6 {
        %24 = kernel.load %9[%23] : f64
        %25 = ten.divide %24, %18 : f64
        kernel.store %25, %2[6 * %7 + %23]
      }
      kernel.parallel %26 < 6 {
        %27 = kernel.load %0[6 * %7 + %26] : f64
        %28 = ten.greater %27, %5 : bool
        %29 = ten.cast %27 : f32
        %30 = ten.bitcast %29 : i32
        %31 = ten.right_shift %30, %6 : i32
        %32 = ten.cast %31 : i64
        %33 = kernel.load %4[%26] : i64
        %34 = ten.select %28, %32, %33 : i64
        kernel.store %34, %3[6 * %7 + %26]
      }
    }
  }
  kernel.func @kernel5(%0: f64[36], %1: f64[18], %2: i64[3], %3: f64[21]) {
    %4 = kernel.local : f64[36]
    kernel.parallel %5 < 2 {
      kernel.parallel %6 < 6 {
        %7 = kernel.load %1[-12 * %5 + %6 + 12] : f64
        kernel.store %7, %0[6 * %5 + %6 + 24]
      }
    }
    kernel.parallel %8 < 36 {
      %9 = kernel.load %0[%8] : f64
      kernel.store %9, %4[%8]
    }
    kernel.sequential %10 < 3 {
      %11 = kernel.load %2[%10] : i64
      %12 = kernel.clamp %11 < 4
      kernel.parallel %13 < 9 {
        %14 = kernel.position [%13]
        %15 = ten.cast %14 : f64
        %16 = kernel.load %4[9 * %12 + %13] : f64
        %17 = ten.add %16, %15 : f64
        kernel.store %17, %4[9 * %12 + %13]
      }
    }
    %18 = ten.constant 0.5 : f64
    kernel.parallel %19 < 2 {
      kernel.parallel %20 < 2 {
        kernel.store %18, %4[9 * %19 + %20 + 9]
      }
    }
    %21 = ten.constant 3.0 : f64
    kernel.parallel %22 < 3 {
      %23 = kernel.load %2[%22] : i64
      %24 = kernel.clamp %23 < 4
      kernel.parallel %25 < 7 {
        %26 = kernel.parallel %27 < 3 reduce=["add"] : f64 {
          %28 = kernel.load %4[9 * %24 + %25 + %27] : f64
          kernel.yield %28
        }
        %29 = ten.divide %26, %21 : f64
        kernel.store %29, %3[7 * %22 + %25]
      }
    }
  }
  kernel.func @kernel6(%0: f64[21], %1: f64[21], %2: c128[6], %3: f64[6], %4: c128[6]) {
    kernel.parallel %5 < 3 {
      %6 = kernel.load %1[7 * %5] : f64
      kernel.store %6, %0[7 * %5]
      kernel.sequential %7 < 6 {
        %8 = kernel.load %0[7 * %5 + %7] : f64
        %9 = kernel.load %1[7 * %5 + %7 + 1] : f64
        %10 = ten.add %8, %9 : f64
        kernel.store %10, %0[7 * %5 + %7 + 1]
      }
    }
    kernel.parallel %11 < 6 {
      %12 = kernel.load %3[%11] : f64
      %13 = ten.cast %12 : c128
      %14 = kernel.load %4[%11] : c128
      %15 = ten.multiply %13, %14 : c128
      kernel.store %15, %2[%11]
    }
  }
  kernel.program @arrays {
    %0 = kernel.argument shape=[4, 6] strides=[6, 1] : f64[24]
    %1 = kernel.argument shape=[6, 6] strides=[6, 1] : f64[36]
    %2 = kernel.argument shape=[3] strides=[1] : i64[3]
    %3 = kernel.result shape=[48, 48] strides=[48, 1] : f64[2304]
    %4 = kernel.result shape=[3, 7] strides=[7, 1] : f64[21]
    %5 = kernel.result shape=[4, 6] strides=[6, 1] : i64[24]
    %6 = kernel.result shape=[6] strides=[1] : c128[6]
    %7 = kernel.alloc offset=0 : i64[3]
    %8 = kernel.alloc offset=64 : i64[1]
    %9 = kernel.alloc offset=128 : bool[1]
    kernel.launch %2, %7, %8, %9 kernel="kernel0"
    kernel.check %9, %8 error="IndexError" message="index {} is out of bounds for axis 0 with size 4"
    %10 = kernel.alloc offset=64 : f64[2304]
    kernel.launch %10, %1 kernel="kernel1"
    kernel.launch %3, %0, %10 kernel="kernel2"
    %11 = kernel.alloc offset=64 : i64[6]
    kernel.launch %11, %0 kernel="kernel3"
    %12 = kernel.alloc offset=128 : f64[36]
    kernel.launch %0, %1, %12, %5, %11 kernel="kernel4"
    %13 = kernel.alloc offset=448 : f64[21]
    kernel.launch %12, %0, %7, %13 kernel="kernel5" offsets=[0, 6, 0, 0]
    %14 = kernel.alloc offset=0 : f64[21]
    kernel.library %13, %14 routine="sort" outputs=1 shapes=[[3, 7], [3, 7]] strides=[[7, 1], [7, 1]]
    %15 = kernel.data [(0.0, 1.0), (2.0, 0.0), (3.0, 0.0), (4.0, 0.0), (5.0, 0.0), (6.0, 0.0)] : c128[6]
    kernel.launch %4, %14, %6, %0, %15 kernel="kernel6"
  }
}
