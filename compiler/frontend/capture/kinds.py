"""The names that `api.py` and `diagnostics/` take from here."""

from tenfold.frontend.kinds import *  # noqa: F403
