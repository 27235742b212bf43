"""Python's own loops and branches, traced into `ten.scan`, `ten.while` and `ten.cond`.

- lifting.py turns the bodies of a function's compound statements into closures, expressions.py does the same
  for `and`, `or` and their kin, and liveness.py tells which variables matter where.
- control.py answers the calls that those leave behind, with branches.py, loops.py and sequences.py.
- A path through a block (paths.py) changes variables and containers (heap.py). Where paths meet, joins.py and
  aliases.py find one state that stands for all of them. A path that raises ends in failures.py.
- What one trace cannot capture is an obstacle. retries.py finds the loop to blame, and the function is traced
  again with that loop peeled or unrolled. rehearsal.py finds the obstacles that lie in Python's integers.
"""

# The two packages import each other's modules, in an order that works from this end.
import tenfold.frontend.capture  # noqa: F401
