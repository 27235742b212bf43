"""Python's own loops and branches, traced into `ten.scan`, `ten.while` and `ten.cond`.

- control.py answers the calls that capture/lifting.py leaves in the place of compound statements, with
  branches.py, loops.py and sequences.py. trace.py says what they need of the trace.
- A path through a block (paths.py) changes variables and containers (heap.py). Where paths meet, joins.py and
  aliases.py find one state that stands for all of them. A path that raises ends in failures.py.
- What one trace cannot capture is an obstacle. retries.py finds the loop to blame, and the function is traced
  again with that loop peeled or unrolled. abstract_interpretation.py finds the obstacles that lie in
  Python's integers.
"""
