"""Matrix products: register-tiled, cache-blocked, and cut into tasks. It knows nothing of kernels."""

from tenfold.codegen.llvm.matmul.blocks import Corner, define_product

__all__ = ["Corner", "define_product"]
