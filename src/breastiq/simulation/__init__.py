"""Simulated breasts, phantoms, lesions and motion."""

from breastiq.base.lazy import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__, {})
