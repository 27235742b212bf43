"""What NumPy's functions do with the arrays of run-time size of `frontend/bounded/`.

Most rules fill the padding with a value that changes nothing, and call the function for ordinary arrays.
table.py gathers them. It is imported when such an array first meets a function.
"""
