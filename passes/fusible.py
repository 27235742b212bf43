"""Which ops producer fusion can take into their consumers."""

from tenfold.dialects import ten

INLINABLE = (ten.ElementwiseOp, ten.ViewOp, ten.GatherOp, ten.IotaOp, ten.SizeOp)
"""Each element of these follows from a few elements of the operands, so the result needs no memory."""
