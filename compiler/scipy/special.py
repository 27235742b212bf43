"""Lets `scipy.special` reach `tenfold.special`. The registry loads this after the user has imported SciPy."""

import scipy.special

from tenfold import special
from tenfold.frontend.registry import implements

for _name in special.__all__:
    implements(getattr(scipy.special, _name))(getattr(special, _name))
