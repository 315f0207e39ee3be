"""The report of `read results`, by the kind of study."""

from breastiq.reading.blur_form.results import BlurReadings
from breastiq.reading.choice.results import ChoiceResults
from breastiq.reading.progress import StudyProgress
from breastiq.report import blur_forms, forced_choice
from breastiq.report.page import Block, Heading, TableBlock


def blocks(result: ChoiceResults | BlurReadings | StudyProgress) -> list[Block]:
    if isinstance(result, StudyProgress):
        return [Heading("Reader study: progress", 1), TableBlock(result.summary())]
    return blur_forms.blocks(result) if isinstance(result, BlurReadings) else forced_choice.blocks(result)
