"""The plane of a region in which its lesion lies."""

from typing import Any

from numpy.typing import NDArray


def middle_planes(regions: NDArray[Any]) -> NDArray[Any]:
    """(n, rows, columns), from regions of that shape or of (n, planes, rows, columns)."""
    return regions[:, regions.shape[1] // 2] if regions.ndim == 4 else regions
