"""Matrix products: register-tiled, cache-blocked, threaded, and with a fused epilogue."""

from tenfold.codegen.llvm.matmul.blocks import Corner, emit_product
from tenfold.codegen.llvm.matmul.lowering import emit_matmul

__all__ = ["Corner", "emit_matmul", "emit_product"]
