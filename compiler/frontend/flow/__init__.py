"""Loops and branches, traced into `ten.scan`, `ten.while` and `ten.cond`.

- regions.py is the tracer of regions, for Python's statements and for `scan`, `cond` and their kin. It traces
  paths through blocks (paths.py). Where they meet, merges.py and aliases.py find one state for all of them.
- control.py answers the calls that capture/lifting.py leaves in the place of compound statements, with
  branches.py, loops.py and sequences.py. trace.py says what they need of the trace. comprehensions.py and
  tuples.py make loops of comprehensions and of `itertools`.
- A statement also changes variables and containers (heap.py), which joins.py joins. Values of different
  kinds become one of variants.py. A path that raises ends in failures.py, or in exceptions.py if a `try`
  catches the error.
- What one trace cannot capture is an obstacle. retries.py finds the loop to blame, and the function is traced
  again with that loop peeled or unrolled. abstract_interpretation.py finds the obstacles that lie in
  Python's integers.
"""
