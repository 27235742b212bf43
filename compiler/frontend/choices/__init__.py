"""Values whose type the data chooses.

`max(pixel, 250)` is a `uint8` or a Python int, and `+ 10` wraps around for the one and not for the other. No
single type gives both answers. So the trace keeps a tagged union, a `Choice`, and applies each operation to
each of its alternatives. Alternatives merge again as soon as their types agree, which is usually at the next
operation, and a tag that nothing reads is dead code.

- alternatives.py says what an alternative is, and which alternatives can share one value of the program.
- choice.py is the tracer. flow/choices.py makes one where paths meet.
- distribution.py applies an operation to a choice: once for all alternatives where collapsing.py finds that
  they mean the same to it, else to each, side by side (speculation.py) or in the arms of a branch.
"""
