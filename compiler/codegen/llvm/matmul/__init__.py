"""Matrix products: register-tiled, cache-blocked, threaded, and with a fused epilogue."""

from tenfold.codegen.llvm.matmul.blocks import Corner, emit_product
from tenfold.codegen.llvm.matmul.lowering import emit_matmul
from tenfold.codegen.llvm.matmul.plan import Product

__all__ = ["Corner", "Product", "emit_matmul", "emit_product"]
