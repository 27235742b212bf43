"""Matrix products: register-tiled, cache-blocked, threaded, and with a fused epilogue."""

from tenfold.codegen.llvm.matmul.blocks import Operands, emit_product
from tenfold.codegen.llvm.matmul.plan import Product

__all__ = ["Operands", "Product", "emit_product"]
