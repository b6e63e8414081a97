"""What the teaching page and the dashboard share: one server, one guard and one look."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
