"""The CPU's schedule of a matrix product."""
