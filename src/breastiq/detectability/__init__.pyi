from .insert.job import (
    InsertResult as InsertResult,
    InsertSettings as InsertSettings,
    insert_lesions as insert_lesions,
)
from .observation.job import observe as observe
from .observation.result import Detectability as Detectability
from .observation.settings import ObserveSettings as ObserveSettings
from .observation.signal import ExpectedSignal as ExpectedSignal
from .observation.stacks import open_condition as open_condition
from .observation.tuning import Tuning as Tuning, tune as tune
from .spectrum.job import (
    SpectrumResult as SpectrumResult,
    SpectrumSettings as SpectrumSettings,
    measure_spectrum as measure_spectrum,
)
