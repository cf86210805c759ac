"""Which causal graph, hidden confounders included, does discrete data support?"""

import lazy_loader

# The public names are listed in __init__.pyi. They load on first use, because PyMC and numba take seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
