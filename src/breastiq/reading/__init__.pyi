from .agreement import (
    Agreement as Agreement,
    agreement_of as agreement_of,
    measure_agreement as measure_agreement,
)
from .blur_form.results import BlurReadings as BlurReadings
from .choice.results import ChoiceResults as ChoiceResults
from .design import ChoiceSettings as ChoiceSettings, RatingSettings as RatingSettings
from .new import new_study as new_study
from .progress import StudyProgress as StudyProgress
from .rating.analysis import RocSettings as RocSettings
from .rating.job import analyse_roc as analyse_roc
from .rating.result import RocResult as RocResult
from .results import study_results as study_results
from .study import ReaderStudy as ReaderStudy
