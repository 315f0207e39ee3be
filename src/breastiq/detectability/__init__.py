"""Detectability in real images: spectra, inserted lesions and model observers."""

from typing import TYPE_CHECKING

from breastiq.base.lazy import lazy_exports

if TYPE_CHECKING:
    from breastiq.detectability.insert import InsertResult as InsertResult
    from breastiq.detectability.insert import InsertSettings as InsertSettings
    from breastiq.detectability.insert import insert_lesions as insert_lesions
    from breastiq.detectability.observation import ObserveSettings as ObserveSettings
    from breastiq.detectability.observation import observe as observe
    from breastiq.detectability.observe_input import open_condition as open_condition
    from breastiq.detectability.observe_result import Detectability as Detectability
    from breastiq.detectability.observe_signal import ExpectedSignal as ExpectedSignal
    from breastiq.detectability.observe_tuning import Tuning as Tuning
    from breastiq.detectability.observe_tuning import tune as tune
    from breastiq.detectability.spectrum import SpectrumResult as SpectrumResult
    from breastiq.detectability.spectrum import SpectrumSettings as SpectrumSettings
    from breastiq.detectability.spectrum import measure_spectrum as measure_spectrum

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "insert": ["InsertResult", "InsertSettings", "insert_lesions"],
        "observation": ["ObserveSettings", "observe"],
        "observe_input": ["open_condition"],
        "observe_result": ["Detectability"],
        "observe_signal": ["ExpectedSignal"],
        "observe_tuning": ["Tuning", "tune"],
        "spectrum": ["SpectrumResult", "SpectrumSettings", "measure_spectrum"],
    },
)
