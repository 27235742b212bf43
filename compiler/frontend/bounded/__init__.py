"""Arrays whose size is known only when the program runs, under a bound that is known while tracing.

Such an array is a padded array of static shape, with an `AxisExtent` for each axis that says which positions
count. Nothing here adds to the IR: the padding is kept out of results by ordinary `select`s. The
libraries register what their functions do with such arrays in rules.py.
"""
