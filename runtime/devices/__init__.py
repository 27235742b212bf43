"""Running programs on memory that is not the caller's.

launch_plan.py is what the Triton back end produces, device.py what a device must offer, and executor.py runs
the one on the other.
"""
