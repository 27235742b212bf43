"""From a Python callable to a `ten` function, and to the plan that calls its program in the callable's place.

- tracing.py runs the callable. outside.py, functions.py, proxies.py and objects.py give it stand-ins for all
  that it reaches, and recorder.py notes where each came from and what must stay true of it.
- source.py and rewrite.py put hooks into its code; hooks.py, calls.py and constants.py answer them.
  purity.py says what may be evaluated once, and borrowing.py minds the arrays that libraries then hold.
  classes.py, identities.py, unusual.py and veil.py keep stand-ins from showing, and settings.py follows the
  process's settings.
  unfollowed.py guards the methods that Python calls without a hook. escaped_objects.py makes callbacks
  real again. unguarded.py lets an adapter do without all of this.
- libraries.py decides whether a library's call is compiled, evaluated once or left to the host, for which see
  host_calls.py. formatting.py is for texts, progress.py for tqdm, and labelled.py for pandas and
  xarray. outer_containers.py has the stand-ins for containers from outside.
- lifting.py turns the bodies of compound statements into closures for `flow/`. short_circuits.py does the
  same for `and`, `or` and their kin, landing_pads.py for handlers, and liveness.py tells what is live.
  segments.py cuts a recursive function at its own calls, and recursion.py runs the pieces as a loop.
- inputs.py and aliasing.py make the program's parameters, conditions.py guards what was concluded from
  scalars, results.py rebuilds what the callable gave, and specialisation.py puts these together.
- frames.py notes what each failure of the program must leave behind, and endings.py leaves it. unwinding.py
  takes a failure through `try` and `with`. traps.py minds the settings that make errors of warnings.
"""

from tenfold.frontend.capture.specialisation import Specialisation, capture
from tenfold.frontend.capture.tracing import CapturingTrace, call
from tenfold.frontend.capture.unguarded import Unguarded
from tenfold.frontend.kinds import Inlined, Spec

__all__ = ["CapturingTrace", "Inlined", "Spec", "Specialisation", "Unguarded", "call", "capture"]
