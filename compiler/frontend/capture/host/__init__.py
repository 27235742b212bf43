"""Host calls: what compiled code leaves to Python while it runs, from `print` to SciPy's solvers.

- calls.py emits one. arguments.py copies what it is given, and target.py is the function that the op calls.
- The rest of the trace needs the type of the result, its *form* (forms.py). A pure function shows that on an
  example of its arguments (examples.py). Any other shows it when the program first gets there. The call then
  starts again with a new program, and a journal keeps anything from happening twice (learning.py).
- A result that is no array or number stays in the call's *session* (session.py), and the program holds a
  handle for it. objects.py is the stand-in for such an object, and for a library's object from outside.
- policy.py says which functions and objects run in this way.
"""
