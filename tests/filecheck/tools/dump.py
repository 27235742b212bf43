# RUN: tenfold dump %s:scaled 'f32[4,8]' 0.5 --stage traced --lines | filecheck %s --check-prefix=TRACED
# RUN: tenfold dump %s:scaled 'f32[4,8], 0.5' | tenfold opt | filecheck %s --check-prefix=KERNELS
# RUN: tenfold dump %s:scaled 'f32[64,64]' 0.5 --stage llvm | filecheck %s --check-prefix=LLVM
# RUN: tenfold dump %s:scaled 'f32[4,8]' 0.5 --after-each-pass | filecheck %s --check-prefix=PASSES
# RUN: not tenfold dump %s:scaled 'f33[4]' 2>&1 | filecheck %s --check-prefix=DTYPE
# RUN: not tenfold dump %s:scaled 'f32[4' 2>&1 | filecheck %s --check-prefix=SYNTAX
# RUN: not tenfold dump %s:missing 'f32[4]' 2>&1 | filecheck %s --check-prefix=MISSING
# RUN: not tenfold dump %s:scaled 'f32[4]' 'f32[3]' 2>&1 | filecheck %s --check-prefix=SHAPES

import numpy as np


def scaled(x, factor):
    return np.exp(x) * factor


# TRACED: ten.func @scaled(%{{.*}}: f32[4, 8], %{{.*}}: f64) -> (f32[4, 8])
# TRACED: ten.exp {{.*}}dump.py":14:

# KERNELS: kernel.parallel %{{.*}} < 32
# KERNELS: kernel.program @scaled

# LLVM: fmul <{{[0-9]+}} x float>

# PASSES: // traced
# PASSES: // after canonicalize-broadcasts
# PASSES: // after fuse

# DTYPE: tenfold dump: cannot read the argument 'f33[4]': f33 is not one of the dtypes
# SYNTAX: tenfold dump: cannot read the argument 'f32[4': write an array as f32[128,64]
# MISSING: has no function 'missing'

# SHAPES: ValueError: operands could not be broadcast together with shapes (4,) (3,)
# SHAPES-NEXT: dump.py", line 14
# SHAPES-NEXT: return np.exp(x) * factor
# SHAPES-NOT: Traceback
