# RUN: tenfold dump %s:blend 'f32[1000]' 'f32[1000]' --stage triton | filecheck %s --check-prefix=BLEND
# RUN: tenfold dump %s:softmax 'f32[4096,1000]' --stage triton | filecheck %s --check-prefix=SHORT
# RUN: tenfold dump %s:softmax 'f32[4096,50000]' --stage triton | filecheck %s --check-prefix=LONG
# RUN: tenfold dump %s:total 'f32[10000000]' --stage triton | filecheck %s --check-prefix=TOTAL
# RUN: tenfold dump %s:layer 'f16[1000,512]' 'f16[512,2048]' --stage triton | filecheck %s --check-prefix=DOT
# RUN: tenfold dump %s:pick 'f32[50,64]' 'i64[9]' --stage triton | filecheck %s --check-prefix=PICK
# RUN: tenfold dump %s:blend 'f32[1000]' 'f32[1000]' --stage ptx | filecheck %s --check-prefix=PTX

import numpy as np


# The user's line stands above its arithmetic, and the last tile is masked.
# BLEND:      def kernel0(
# BLEND-NEXT:   i = tl.program_id(0) * 512 + tl.arange(0, 512)
# BLEND-NEXT:   i_mask = i < 1000
# BLEND-NEXT:   # triton_source.py:{{[0-9]+}}: return a * b + a / 3
# BLEND-NEXT:   in0 = tl.load(in0_ptr + i, mask=i_mask, other=0.0)
# BLEND-NEXT:   in1 = tl.load(in1_ptr + i, mask=i_mask, other=0.0)
# BLEND:        tl.div_rn(in0, tl.full((), 3.0, tl.float32))
# PTX: .target sm_90
# PTX: ld.global.v4.b32
# PTX: div.rn.f32
def blend(a, b):
    return a * b + a / 3


# A short row stays in registers.
# SHORT:     grid=4096
# SHORT:     def kernel0(in0_ptr, out0_ptr):
# SHORT-NOT:   in range
# SHORT:       libdevice.exp
# SHORT-NOT:   tl.load
# SHORT:       tl.store(out0_ptr
# SHORT-NOT: def kernel
# A long one loops. Its sum is compensated, and its exponentials wait in memory, behind a barrier.
# LONG:      for j_start in range(0, 50000, [[BLOCK:[0-9]+]]):
# LONG:      for j_start_2 in range(0, 50000, [[BLOCK]]):
# LONG:        tl.store([[ROW:out[0-9]_ptr]]
# LONG:        add_so_far, add_so_far_2 =
# LONG:      tl.debug_barrier()
# LONG-NEXT: for j_start_3 in range(0, 50000, [[BLOCK]]):
# LONG:        tl.load([[ROW]]
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


# One output takes two launches and no atomics. What follows the sum is part of the second.
# TOTAL:     # kernel0_phase0: grid=611,
# TOTAL-NOT:   atomic
# TOTAL:     # kernel0_phase1: grid=1,
# TOTAL:       tl.sum
# TOTAL:       tl.sqrt_rn
def total(x):
    return np.sqrt((x * x).sum())


# The operands reach tl.dot as float16, and the epilogue works on the tile.
# DOT:      total = tl.zeros((128, 128), tl.float32)
# DOT-NEXT: for k_start in range(0, 512, 64):
# DOT:        in0 = tl.load(in0_ptr + (512 * row + k), mask=row_mask, other=0.0)
# DOT:        total = tl.dot(in0, in1, total)
# DOT:      libdevice.tanh
# DOT-NOT:  def kernel
def layer(x, w):
    return np.tanh(x @ w)


# An index is clamped, because the host learns only later that it was bad.
# PICK: tl.maximum({{.*}}, tl.full((), 0, tl.int64))
# PICK: tl.minimum({{.*}}, tl.full((), 49, tl.int64))
def pick(table, rows):
    return table[rows]
