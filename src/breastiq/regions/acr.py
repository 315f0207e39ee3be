"""The ACR digital mammography phantom's wax insert, from the largest object of each kind to the smallest.

Places are x + iy in mm from the insert's centre, with the chest wall toward +x. They and the sizes are those
that pylinac 3.49 gives. The masses' thicknesses are Sun Nuclear's, and their widths are not published.
"""

import numpy as np

INSERT_MM = (70.0, 130.0)
HEIGHT_MM = 34.0
"""Of the objects above the phantom's base."""
PITCH_MM = 20.0
RANKS = range(6)
_ROWS = -1j * PITCH_MM * np.array(RANKS)

FIBRES = -20 + 50j + _ROWS
FIBRE_MM = (0.89, 0.75, 0.61, 0.54, 0.40, 0.30)
FIBRE_LENGTH_MM = 10.0

GROUPS = 1 + 49j + _ROWS
SPECK_MM = (0.33, 0.28, 0.23, 0.20, 0.17, 0.14)
STAR_MM = 6.6
STAR = np.append(0, STAR_MM * np.exp(1j * np.radians(35 + 72 * np.arange(5))))
"""A group's specks about its centre."""

MASSES = 22.1 + 48.9j + _ROWS
MASS_MM = (1.00, 0.75, 0.50, 0.38, 0.25, 0.20)
MASS_CORE_MM = (3.0, 2.25, 1.5, 1.14, 0.75, 0.6)
"""The radius of a disc that lies within each mass."""

SIZES_MM = {"fibre": FIBRE_MM, "specks": SPECK_MM, "mass": MASS_MM}

CAVITY_MM = 20.0
