"""Where to look: breast masks, phantom layouts and sets of regions."""

from breastiq.base.lazy import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__, {})
