"""How far to trust a map: for each zone, for each label, and for the area of each class."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
