builtin.module {
  kernel.func @kernel0(%0: f64[1], %1: f64[1]) {
    %2 = kernel.load %1[0] : f64
    kernel.store %2, %0[0]
  }
  kernel.func @kernel1(%0: f64[24], %1: f64[36], %2: f64[24], %3: f64[24], %4: f64[24], %5: f64[24]) {
    %6 = ten.constant 1.0 : f64
    %7 = ten.constant 5.0 : f64
    %8 = ten.constant 3.0 : f64
    kernel.parallel %9 < 4 {
      %10 = kernel.local : f64[6]
      kernel.parallel %11 < 6 {
        %12, %13 = kernel.parallel %14 < 6 reduce=["add_products", "add_products"] : f64, f64 {
          %15 = kernel.load %0[6 * %9 + %14] : f64
          %16 = kernel.load %1[6 * %14 + %11] : f64
          %17 = ten.multiply %15, %16 : f64
          kernel.yield %17, %17
        }
        kernel.store %13, %2[6 * %9 + %11]
        %18 = ten.tanh %12 : f64
        %19 = ten.subtract %6, %18 : f64
        %20 = ten.add %6, %18 : f64
        %21 = ten.multiply %19, %20 : f64
        kernel.store %21, %10[%11]
      }
      kernel.parallel %22 < 6 {
        %23 = kernel.parallel %24 < 6 reduce=["add_products"] : f64 {
          %25 = kernel.load %10[%24] : f64
          %26 = kernel.load %1[6 * %22 + %24] : f64
          %27 = ten.multiply %25, %26 : f64
          kernel.yield %27
        }
        kernel.store %23, %3[6 * %9 + %22]
      }
      kernel.parallel %28 < 6 {
        %29 = kernel.load %0[6 * %9 + %28] : f64
        %30 = ten.cos %29 : f64
        %31 = ten.scale %29, %30 : f64
        kernel.store %31, %4[6 * %9 + %28]
        %32 = ten.multiply %7, %29 : f64
        %33 = ten.multiply %32, %29 : f64
        %34 = ten.multiply %8, %29 : f64
        %35 = ten.add %33, %34 : f64
        kernel.store %35, %5[6 * %9 + %28]
      }
    }
  }
  kernel.func @kernel2(%0: f64[6], %1: f64[3], %2: f64[4]) {
    kernel.parallel %3 < 4 {
      %4 = kernel.parallel %5 < 3 reduce=["add_products"] : f64 {
        %6 = kernel.load %0[%3 + %5] : f64
        %7 = kernel.load %1[%5] : f64
        %8 = ten.multiply %6, %7 : f64
        kernel.yield %8
      }
      kernel.store %4, %2[%3]
    }
  }
  kernel.program @transforms {
    %0 = kernel.argument shape=[4, 6] strides=[6, 1] : f64[24]
    %1 = kernel.argument shape=[6, 6] strides=[6, 1] : f64[36]
    %2 = kernel.result shape=[4, 6] strides=[6, 1] : f64[24]
    %3 = kernel.result shape=[4, 6] strides=[6, 1] : f64[24]
    %4 = kernel.result shape=[4, 6] strides=[6, 1] : f64[24]
    %5 = kernel.result shape=[4, 6] strides=[6, 1] : f64[24]
    %6 = kernel.result shape=[4] strides=[1] : f64[4]
    %7 = kernel.alloc offset=0 : f64[1]
    kernel.launch %7, %0 kernel="kernel0"
    %8 = kernel.data true : bool
    kernel.callback %8, %7 target="first {}" shapes=[[], []] strides=[[], []]
    kernel.launch %0, %1, %4, %2, %3, %5 kernel="kernel1"
    kernel.launch %0, %1, %6 kernel="kernel2"
  }
}
