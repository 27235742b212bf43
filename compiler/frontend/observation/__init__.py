"""Compiles a framework's code, which cannot be rewritten with hooks, by observing it while it is traced.

`capture` puts a stand-in between a function and all that it reads. A framework such as Keras has too much
machinery for that, so its code runs on the real objects, and what it read is worked out afterwards:

- bytecode.py lists the names that a code object loads and stores, and observer.py notes which of them ran.
- reads.py follows those names from the function through the objects of objects.py, along routes.py. This is a
  reachability analysis by field names. Where it finds too much, the cost is a needless compilation.
- effects.py compares what was found with snapshot.py, for state that the trace both read and moved on.
- guards.py turns what was found into the guards of a plan.
- compiled.py puts these together, and makes a number that keeps changing a parameter of the program.
"""

from tenfold.frontend.observation.compiled import Observed
from tenfold.frontend.observation.objects import Framework
from tenfold.frontend.observation.observer import for_each_example

__all__ = ["Framework", "Observed", "for_each_example"]
