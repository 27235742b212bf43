"""Running programs on memory that is not the caller's.

- launch_plan.py is what the Triton back end produces, and device.py what a device must offer.
- executor.py runs a plan on a device, and calls.py brings it its arguments and results.
- memory.py and array.py are arrays that stay on a device, and dlpack.py shares them with other libraries.
- registry.py finds a device by its name.
"""
