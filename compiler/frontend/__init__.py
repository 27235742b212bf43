"""Tracing: from a Python function to the `ten` dialect.

Each package imports only those before it:

    frontend      the trace, tracers, views, promotion, partial evaluation, trees, and the registry
    integers      Python's ints, which never wrap
    choices       values whose type the data chooses
    flow          loops and branches
    data_sizes    sizes that array data decides
    capture       hooks, guards and the rewriting of Python's syntax
    operations    operators, built-ins, ufuncs, methods and subscripts, for all those tracers
    observation   guards for code that cannot be rewritten

None imports a library or the eager Tensor. The libraries join through registry.py, and
the Tensor through foreign.py.
"""
