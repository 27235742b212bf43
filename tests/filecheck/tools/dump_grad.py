# RUN: tenfold dump %s:waves 'f32[8]' 0.5 --grad --stage traced | filecheck %s --check-prefix=TRACED
# RUN: tenfold dump %s:waves 'f32[8]' 0.5 --grad --stage optimized | filecheck %s --check-prefix=OPTIMIZED
# RUN: not tenfold dump %s:waves 'i32[8]' 0.5 --grad 2>&1 | filecheck %s --check-prefix=INTEGER

import numpy as np


def waves(x, height):
    return np.sin(x) * height


# TRACED: ten.vjp
# TRACED: ten.sin

# OPTIMIZED-NOT: ten.vjp
# OPTIMIZED: ten.cos

# INTEGER: tenfold dump: grad cannot differentiate with respect to args[0], which is i32[8]
