"""The GPU back end: translates the `gpu` dialect to Triton source and a launch plan. `passes/gpu/` decides.

1. `loops` and `matmul` write a kernel's source, with `elements` for the arithmetic.
2. `kernels` does that for each configuration, and `program` lists the launches.
3. `binaries` compiles them. Only that step needs Triton itself.
"""
