"""An NVIDIA GPU as a `Device`, through the CUDA driver API alone.

driver.py binds the driver and context.py owns its objects. allocator.py, launcher.py, graphs.py and tuning.py
do one job each, and device.py puts them together.
"""
