"""Draws from NumPy's, Python's and SciPy's random numbers, with the streams that those give.

A method that has no native form here, or that is called in a way for which that has none, is a host call.
"""
