import pytest

from breastiq import InputError
from breastiq.base.settings import parse_settings
from breastiq.detectability import ObserveSettings


def test_a_kind_matches_in_any_letter_case():
    given = {"Observer": {"Kind": "CHO", "channels": {"KIND": "LG", "count": 4}}}
    assert parse_settings(ObserveSettings, given).observer.channels.count == 4


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trials": "petrof"}, "trials: .*Did you mean 'petrov'"),
        ({"observer": {"kind": "cho", "channels": {"kind": "gabour"}}}, "Did you mean 'gabor'"),
        ({"observer": {"decision_noise": 1}}, "observer: Give its 'kind'"),
        ({"folds": True}, "'folds' is a number"),
    ],
)
def test_a_wrong_choice_is_refused_with_the_cure(given, message):
    with pytest.raises(InputError, match=message):
        parse_settings(ObserveSettings, given)
