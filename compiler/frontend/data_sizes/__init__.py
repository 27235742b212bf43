"""Sizes from data while tracing. An array of such a size is an ordinary tracer, whose shape is symbolic.

The libraries are written as if sizes were ints, and ask of them whatever they need: `if not a.size`. An
argument's size has the answer of the traced call. One from data has none, so both answers are traced:

- oracle.py makes the sizes, and answers from what is known in the current scope. Else it raises a question.
- splitting.py catches that at the library call, and runs the call again for each answer (questions.py).
- refinement.py writes the answers into the types, so that the passes need know nothing of them.

Most such sizes come from ../slicing.py and ../masks.py.
"""
