from . import design as design
from .design.job import (
    design_from_groups as design_from_groups,
    design_from_volumes as design_from_volumes,
    design_observer as design_observer,
)
from .design.result import PhantomDesign as PhantomDesign
from .design.settings import DesignSettings as DesignSettings, TuningGrid as TuningGrid
from .design.simulated_reader import SimulatedReader as SimulatedReader
from .history.job import update_history as update_history
from .history.result import PhantomHistory as PhantomHistory
from .layout.job import propose_layout as propose_layout
from .layout.result import ProposedLayout as ProposedLayout
from .registration.job import register as register
from .registration.pose import (
    Registration as Registration,
    RegistrationError as RegistrationError,
    RegistrationSettings as RegistrationSettings,
)
from .score.detectability import score_outputs as score_outputs
from .score.job import score_phantom as score_phantom, score_volumes as score_volumes
from .score.observer import (
    PhantomObserver as PhantomObserver,
    load_observer as load_observer,
    save_observer as save_observer,
)
from .score.outputs import scan_outputs as scan_outputs
from .score.records import record_scan as record_scan
from .score.result import PhantomScore as PhantomScore
