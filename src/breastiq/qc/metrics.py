"""Each metric's name in words, and how a history judges it."""

import re

from breastiq.history.change import Metric
from breastiq.regions import acr

TEST_NAMES = {
    "flat": "Flat field",
    "aluminium": "Aluminium square",
    "edge": "Slanted edge",
    "iaea": "IAEA phantom",
    "acr": "ACR phantom",
    "beads": "Beads",
    "response": "Response and noise",
}
_SHARPNESS = ("mtf50_per_mm", "mtf50_x_per_mm", "mtf50_y_per_mm")
_DOSE, _DEFECTS = ("mean_glandular_mgy",), ("bad_pixels", "bad_lines")
HEADLINES = {
    "flat": ("mean", "snr", "nnps_mm2", "nonuniformity_percent", *_DEFECTS),
    "aluminium": ("mean", "snr", "sdnr", "contrast", *_DOSE),
    "edge": (*_SHARPNESS, "dqe_at_1", "dqe_at_2"),
    "iaea": (
        "d_prime_100um",
        "d_prime_250um",
        "mean",
        "snr",
        "sdnr",
        "mtf50_per_mm",
        "nnps_mm2",
        "dqe_at_2",
        *_DOSE,
        "nonuniformity_percent",
        *_DEFECTS,
    ),
    "acr": (
        "mean",
        "snr",
        "cnr",
        "fibre_count",
        "specks_count",
        "mass_count",
        "specks_1_d_prime",
        "z_fwhm_mm",
    ),
    "beads": ("z_fwhm_mm", "x_fwhm_mm", "y_fwhm_mm", "artefact_spread_5mm", "distortion_percent"),
    "response": ("value_per_mas", "r_squared", "electronic_share", "quantum_share", "structure_share"),
}
"""What is printed and charted of each test."""

# `visit_sd` is an assumed scatter from day to day, which one image cannot show: the tube's output repeats to
# about 1.5%, and a phantom is never laid down twice alike.
_TESTED = {
    "mean": Metric("mean value", visit_sd=0.015),
    "snr": Metric("SNR", "higher", visit_sd=0.008),
    "sdnr": Metric("SDNR", "higher", visit_sd=0.01),
    "cnr": Metric("CNR of the cavity", "higher", visit_sd=0.01),
    "nnps_mm2": Metric("NNPS 2/mm, mm²", "lower", visit_sd=0.015),
    "mtf50_per_mm": Metric("MTF50, 1/mm", "higher", visit_sd=0.012, decisive=True),
    "mtf50_x_per_mm": Metric("MTF50 along x, 1/mm", "higher", visit_sd=0.015, decisive=True),
    "mtf50_y_per_mm": Metric("MTF50 along y, 1/mm", "higher", visit_sd=0.015, decisive=True),
    "d_prime_100um": Metric("d' of a 0.1 mm disc", "higher", visit_sd=0.01, decisive=True),
    "d_prime_250um": Metric("d' of a 0.25 mm disc", "higher", visit_sd=0.01, decisive=True),
    "mean_glandular_mgy": Metric("mean glandular dose, mGy", visit_sd=0.025),
    "specks_1_d_prime": Metric("d' of the largest specks", "higher", visit_sd=0.02),
    "z_fwhm_mm": Metric("z-resolution (FWHM), mm", "lower", visit_sd=0.03),
    "x_fwhm_mm": Metric("bead's FWHM along x, mm", "lower", visit_sd=0.02),
    "y_fwhm_mm": Metric("bead's FWHM along y, mm", "lower", visit_sd=0.02),
    # One image cannot tell a dead block from a label, but a baseline can.
    "left_out_mm2": Metric("area left out, mm²", "lower", visit_sd=0.1, least_sd=10, decisive=True),
    "value_per_mas": Metric("value per mAs", visit_sd=0.015),
}
_LABELS = {
    "sd": "SD",
    "mas": "mAs",
    "kv": "kV",
    "r_squared": "R² of the response",
    "fibre_count": "fibres counted",
    "specks_count": "speck groups counted",
    "mass_count": "masses counted",
    "periodic_percent": "periodic pattern (rms), %",
}
METRICS = sorted(
    {
        *_TESTED,
        *_LABELS,
        *(name for names in HEADLINES.values() for name in names),
        *("mtf_at_2", "mtf_at_4", "dqe_at_4", "snr_nonuniformity_percent", "variance_outliers"),
        *("beads", "height_mm", "artefact_spread_10mm", "bead_spacing_mm", "scale_error_percent"),
        *("residual_offset", "electronic_noise", "quantum_noise", "structure_noise"),
        *(
            f"{kind}_{rank + 1}_{what}"
            for kind in acr.SIZES_MM
            for rank in acr.RANKS
            for what in ("d_prime", "contrast")
        ),
    }
)
"""Every name that a limit may hold."""
_SPELLINGS = {
    r"(dqe|mtf)_at_(.*)": lambda match: f"{match[1].upper()} at {match[2]}/mm",
    r"_(\d+)mm$": r" at \1 mm",
    "_percent$": ", %",
    "_mm$": ", mm",
    "d_prime": "d'",
    "snr": "SNR",
    "_": " ",
}


def qc_metric(name: str) -> Metric:
    """The others are trended and held to limits, but not tested for change."""
    label = name
    for pattern, spelling in _SPELLINGS.items():
        label = re.sub(pattern, spelling, label)  # type: ignore[call-overload]
    return _TESTED.get(name) or Metric(_LABELS.get(name, label), share=0)
