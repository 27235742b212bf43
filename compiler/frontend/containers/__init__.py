"""Lists, deques, dictionaries and sets whose contents only the program knows.

A container stays the Python object that it is, so aliases, joins and undoing work as for any other. But it
holds a single *marker* in place of its items, and the hooks hand the user's code a *view* that acts on that.

- rows.py is the marker: a length, and a column for each field of the items, which grows at its end.
- encoding.py takes Python's values apart into fields, and decoding.py puts them together again: for the
  trace, and after the call for the caller. pools.py is for the containers and the arrays of any size among
  the items.
- views.py has what all views share. lists.py and tables.py are the views, and hashing.py is the tables'
  index.
- ordering.py compares and sorts, and has `heapq` and `bisect`. arrays.py converts to and from arrays.
- static.py decides when an ordinary container needs any of this, builtins.py does so for Python's functions,
  and joining.py where paths meet. tracking.py is what one trace knows of them all.
"""
