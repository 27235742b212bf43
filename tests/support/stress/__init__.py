"""Scenarios that each need a process of their own. `python -m support.stress MODULE.NAME SIZE` runs one."""
