"""The GPU back end: from the `kernel` dialect to Triton source and a launch plan.

1. `sequences` finds the sequential loops that are scans or scatters, and makes them parallel.
2. `phases` cuts a kernel that would leave the GPU idle into several launches.
3. `tiling` chooses which loops form the grid, and how many iterations of each loop run side by side.
4. `loops` and `matmul` write the source, with `elements` for the arithmetic.
5. `program` lists the launches, and `binaries` compiles them. Only that step needs Triton itself.
"""
