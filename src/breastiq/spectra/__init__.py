"""Power spectra: tiles, detrending, windows, radial averages and the power-law exponent."""

from breastiq.base.lazy import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__, {})
