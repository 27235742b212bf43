"""What Python's operators and built-ins, NumPy's ufuncs, and an array's methods and subscripts do on tracers.

These may meet any kind of tracer, so they stand above all of those. A tracer finds them in the registry.
"""
