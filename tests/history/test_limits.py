from datetime import date

import pytest

from breastiq.base.errors import InputError
from breastiq.history import Measure, Metric, Setup, Visit, load_limits, series_of
from breastiq.history.store import open_store
from breastiq.history.trends import idle_limits

LIMITS = """
limits = [
    { metric = "snr", level = "warning", fall = 0.05, rise = 0.05 },
    { metric = "SNR", fall = 0.10, min = 40, source = "the site" },
    { metric = "snr", min = 99, system = "room 2" },
    { metric = "snr", min = 99, test = "edge" },
    { metric = "smr", min = 1 },
]
schedule = [{ test = "flat-field", every_days = 7 }]
"""


def kept(folder, *values, software=None):
    (folder / "limits.toml").write_text(LIMITS)
    with open_store(folder / "qc.sqlite") as store:
        for day, value in enumerate(values, start=1):
            store.add(
                Visit(
                    setup=Setup(system="Room 1", test="flat field"),
                    day=date(2025, 1, day),
                    digest=str(day),
                    measures={"snr": Measure(value=value, standard_error=0.1)},
                    software=software and software[day - 1],
                )
            )
        store.start_baselines()
        limits = load_limits(folder / "limits.toml")
        return series_of(store.results(), lambda name: Metric(name, share=0), limits)[0], limits


@pytest.mark.parametrize(
    ("values", "level", "bound", "standing"),
    [
        ((50, 48), None, None, "fine"),
        ((50, 47), "warning", 47.5, "drifting"),
        ((50, 53), "warning", 52.5, "drifting"),
        ((50, 44), "failure", 45, "failed"),
        ((41, 39.9), "failure", 40, "failed"),
        ((39,), "failure", 40, "failed"),
    ],
)
def test_limits_are_absolute_or_against_the_baseline_at_two_levels(tmp_path, values, level, bound, standing):
    series, _ = kept(tmp_path, *values)
    assert [(b.level, b.bound) for b in series.latest.breaches] == [(level, bound)] * bool(level)
    assert series.standing(date(2025, 1, 3)) == standing


def test_a_test_falls_due_and_a_misspelt_limit_is_named(tmp_path):
    series, limits = kept(tmp_path, 50, 50)
    assert [series.standing(date(2025, 1, day)) for day in (9, 10)] == ["fine", "overdue"]
    (warning,) = idle_limits([series], limits)
    assert "'smr'" in warning and "snr" in warning


def test_new_software_is_marked_across_a_visit_that_names_none(tmp_path):
    series, _ = kept(tmp_path, 50, 50, 50, 50, software=["1.0", None, "2.0", "2.0"])
    assert [entry.new_software for entry in series.entries] == [False, False, True, False]


@pytest.mark.parametrize(
    "entry", ['metric = "a"', 'metric = "a", fall = 10', 'metric = "a", min = 2, max = 1']
)
def test_a_limit_that_cannot_be_meant_is_refused(tmp_path, entry):
    (tmp_path / "limits.toml").write_text(f"limits = [{{ {entry} }}]")
    with pytest.raises(InputError, match=r"limits\.toml"):
        load_limits(tmp_path / "limits.toml")


@pytest.mark.parametrize("text", ["", " \n", "# Our limits\n"])
def test_an_empty_file_does_not_pass_every_unit(tmp_path, text):
    (tmp_path / "limits.toml").write_text(text)
    with pytest.raises(InputError, match="empty"):
        load_limits(tmp_path / "limits.toml")
