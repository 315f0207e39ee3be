"""What each stored file holds, as a user gets at it.

Each function takes a copy of a release's folder, and `cli`, which runs a command. They read what is stored
and avoid what is computed from it, so that a better method does not look like a lost file.
"""

import csv
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager

import httpx
import numpy as np
import PIL.Image

from breastiq import blur, detectability, observers, phantom, trial
from breastiq.simulation.phantom import simulate_study


def digest(values):
    values = np.asarray(values, "<f8")
    return f"{values.shape} {hashlib.sha256(values.tobytes()).hexdigest()[:16]}"


def pick(fields, names):
    return {name: fields[name] for name in names.split()}


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@contextmanager
def started(words):
    """The first line that a server prints."""
    with subprocess.Popen([sys.executable, "-m", "breastiq", *words], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline()
        finally:
            process.terminate()


@contextmanager
def serving(*arguments):
    """A server on a free loopback port: what it printed, and a client."""
    with started([*map(str, arguments), "--port", "0", "--json"]) as line:
        places = json.loads(line)
        with httpx.Client(base_url=places["url"], trust_env=False, timeout=60) as client:
            client.event_hooks["response"] = [httpx.Response.raise_for_status]
            yield places, client


def saved_observers(folder, cli):
    found = {}
    for path in sorted(folder.glob("observers/*.npz")):
        trained = observers.load_observer(path)
        present, absent = np.random.default_rng(0).normal(size=(2, 4, *trained.template.shape))
        scores = trained.scores(present, absent)
        found[path.name] = {
            "settings": trained.observer.model_dump(mode="json"),
            "channels": digest(getattr(getattr(trained.observer, "channels", None), "values", [])),
            "template": digest(trained.template),
            "pixel_mm": trained.pixel_mm,
            "noise_sd": trained.noise_sd,
            "scores": [scores.present.tolist(), scores.absent.tolist()],
        }
    return found


def region_sets(folder, cli):
    found = {}
    for path in sorted(folder.glob("regions/*")):
        regions = detectability.open_condition(path)
        found[path.name] = {
            **{name: getattr(regions, name) for name in ("name", "pixel_mm", "window", "simulated")},
            "groups": [list(map(str, own)) for own in (regions.present_groups, regions.absent_groups)],
            "pixels": [digest(np.concatenate([*s.chunks()])) for s in (regions.present, regions.absent)],
        }
    return found


def region_signal_and_attributes(folder, cli):
    """Only a reader study shows these."""
    study = folder / "new-study"
    options = ("--readers", 1, "--alternatives", 2, "--training", 0)
    assert cli("read", "new", folder / "regions/mass", *options, "--out", study).code == 0
    with serving("read", "serve", study) as (places, client):
        link = places["readers"][0]["link"]
        pictures = np.frombuffer(client.get(f"{link}items/0/pictures/0").content, np.uint8)
        for position in range(places["readers"][0]["total"]):
            client.put(f"{link}items/{position}/answer", json={"choice": 0, "response_ms": 900})
    assert cli("read", "results", study, "--out", folder / "out").code == 0
    (row,) = rows((folder / "out/readers.csv").read_text("utf-8"))
    stored = json.loads((folder / "regions/mass/regions.json").read_text("utf-8"))
    return {"signal": digest(pictures.reshape(3, -1)[0]), **{key: row[key] for key in stored["attributes"]}}


def layouts_and_phantom_observers(folder, cli):
    """The fingerprints tie new results to the series of a stored history."""
    scans = [scan.volume for scan in simulate_study("mini", "hologic-dimensions", scans=2, slab_mm=5)]
    found = {}
    for layout, observer in [
        ("simulated-layout.toml", "default"),
        ("simulated-layout.toml", folder / "phantom/observer.json"),
        ("simulated-layout.toml", folder / "phantom/observer-given.json"),
        ("measured-layout.toml", folder / "settings/phantom-observer.toml"),
    ]:
        result = phantom.score_volumes(scans, folder / "phantom" / layout, observer=observer)
        fields = json.loads(result.model_dump_json())
        found[result.observer_name] = pick(fields, "layout layout_fingerprint observer_fingerprint") | {
            "observer": fields["settings"]["observer"]
        }
    return found


def _series(history):
    stored = "id day scans mas baseline thresholds separations layout_name observer_name scanned_as"
    return [
        {"setup": series["setup"], "entries": [pick(entry, stored) for entry in series["entries"]]}
        for series in history["series"]
    ]


def phantom_result(folder, cli):
    result = folder / "results/phantom-score.json"
    return _series(cli("phantom", "history", result, "--db", folder / "new.sqlite", "--json").json)


def history(folder, cli):
    """A result that it already holds is kept once, and a removed result's number is not used again."""
    command = ("phantom", "history", "--db", folder / "phantom/history.sqlite", "--json")
    result = folder / "results/phantom-score.json"
    return {
        "stored": _series(cli(*command).json),
        "ids after adding": [
            [[entry["id"] for entry in series["entries"]] for series in cli(*command, *more).json["series"]]
            for more in ([result], [result, "--name", "Room 9"])
        ],
    }


def _answers(study, table, cli):
    assert cli("read", "results", study, "--out", study.parent / "out", "--overwrite").code == 0
    return rows((study.parent / "out" / table).read_text("utf-8"))


def choice_study(folder, cli):
    """The answers given, and then every open trial, by the links that the readers were sent."""
    study = folder / "studies/choice"
    found = {"answers": _answers(study, "trials.csv", cli)}
    with serving("read", "serve", study) as (places, client):
        for reader in places["readers"]:
            link = reader["link"].removeprefix(places["url"])
            seen = found[reader["reader"]] = {"link": link, "outline": client.get(f"{link}study").json()}
            for position in range(reader["answered"], reader["total"]):
                item = f"{link}items/{position}"
                pixels = np.frombuffer(client.get(f"{item}/pictures/0").content, np.uint8)
                reply = client.put(f"{item}/answer", json={"choice": 0, "response_ms": 700}).json()
                seen[str(position)] = [digest(pixels), reply]
    finished = _answers(study, "trials.csv", cli)
    return found | {"finished": [pick(row, "reader condition case unit correct") for row in finished]}


def blur_study(folder, cli):
    study = folder / "studies/blur"
    found = {"answers": _answers(study, "readings.csv", cli)}
    with serving("read", "serve", study) as (places, client):
        for reader in places["readers"]:
            link = reader["link"].removeprefix(places["url"])
            outline = client.get(f"{link}study").json()
            seen = found[reader["reader"]] = {"link": link, "outline": outline}
            for position in range(reader["answered"], reader["total"]):
                item, count = f"{link}items/{position}", len(outline["exams"][position]["views"])
                pictures = [client.get(f"{item}/pictures/{view}").content for view in range(count)]
                seen[str(position)] = [digest(PIL.Image.open(io.BytesIO(png))) for png in pictures]
                views = [{"blur": False, "suspicion": 1}] * count
                client.put(f"{item}/answer", json={"views": views, "density": "A", "response_ms": 700})
    return found | {"finished": [pick(row, "reader file") for row in _answers(study, "readings.csv", cli)]}


def settled_exams(client):
    deadline = time.monotonic() + 90
    while client.get("/api/live").json()["waiting"]:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return client.get("/api/exams").json()["exams"]


@contextmanager
def _node(data, *more):
    """It asks for the stored token, and erases nothing for a thousand years."""
    options = ("--dicom-port", 0, "--require-token", "--retention-days", 365_000)
    token = (data / "token").read_text().strip()
    with serving("serve", "--data", data, *options, *more) as (_, client):
        client.headers["Authorization"] = f"Bearer {token}"
        yield client


def node(folder, cli):
    shutil.rmtree(folder / "node/spool")
    with _node(folder / "node") as client:
        exams = settled_exams(client)
        views = [view["id"] for exam in exams for view in exam["views"] if view["verdict"] != "not_assessed"]
        pictures = [client.get(f"/api/views/{view}/picture").content for view in views]
        return {
            "exams": exams,
            "exposures": rows(client.get("/views.csv").text),
            "pictures show tissue": [bool(np.std(PIL.Image.open(io.BytesIO(p))) > 10) for p in pictures],
        }


def node_spool_and_severity_model(folder, cli):
    """One waiting file is a re-send. The other joins a stored exam, which is judged again without pixels."""
    fields = "id side view verdict retake decision severity"
    with _node(folder / "node", "--model", folder / "blur/model.json") as client:
        return [
            pick(exam, "id files verdict") | {"views": [pick(view, fields) for view in exam["views"]]}
            for exam in settled_exams(client)
        ]


def view_analyses(folder, cli):
    analyses = [blur.ViewAnalysis.from_bytes(path.read_bytes()) for path in sorted(folder.glob("blur/*.npz"))]
    return {
        "fields": [analysis.model_dump(mode="json", exclude={"format_version"}) for analysis in analyses],
        "arrays": [{name: digest(v) for name, v in own if isinstance(v, np.ndarray)} for own in analyses],
        "verdicts": [view.verdict for view in blur.judge_exam(analyses).views],
    }


def exam_and_blur_settings(folder, cli):
    exam, settings = folder / "exam", folder / "settings"
    made = cli("simulate", "exam", "--settings", settings / "exam.toml", "--blur", "L-CC", "--out", exam)
    assert made.code == 0
    model = ("--model", folder / "blur/model.json")
    checked = cli("blur", "check", exam, *model, "--settings", settings / "blur.toml", "--json").json
    return {
        "exam": json.loads((exam / "truth.json").read_text("utf-8"))["settings"],
        "check": checked["settings"],
        "has a severity": [bool(view["severity"]) for view in checked["exams"][0]["views"]],
    }


def _age(paths):
    """Dates files to 1990, so that any which is written again shows."""
    for path in paths:
        os.utime(path, (631_152_000, 631_152_000))
    return {path: path.read_bytes() for path in paths}


def trial_cases(folder, cli):
    """A run that was stopped one file short."""
    out = folder / "trial"
    cases = _age(sorted(out.glob("cases/*/*.npy")))
    result = cli("trial", "run", out / "study.toml", "--out", out, "--json").json
    return {
        "settings": result["settings"],
        "conditions": [condition["name"] for condition in result["conditions"]],
        "reused": {p.name: (p.stat().st_mtime, p.read_bytes()) == (631_152_000, cases[p]) for p in cases},
        "cases": sorted(path.name for path in out.glob("cases/*/*.npy")),
    }


def record_of_files(folder, cli):
    """--overwrite deletes the table that the release wrote and the new result lacks, and no user's file."""
    out = folder / "result-folder"
    for files in json.loads((out / ".breastiq-files.json").read_text("utf-8"))["jobs"].values():
        for name, (_, modified_ns) in files.items():
            os.utime(out / name, ns=(modified_ns, modified_ns))  # Git keeps no times.
    before = {path.name for path in out.iterdir()}
    command = ("agreement", out / "grades.csv", "--scale", "continuous", "--out", out)
    codes = [cli(*command).code, cli(*command, "--overwrite").code]
    return {"exit codes": codes, "deleted": sorted(before - {path.name for path in out.iterdir()})}


def study_files(folder, cli):
    """Running these takes minutes; `trial_cases` runs a small one."""
    return {
        path.name: trial.Study(**tomllib.loads(path.read_text("utf-8"))).model_dump(mode="json")
        for path in sorted(folder.glob("settings/han-*.toml"))
    }


def phantom_and_system_files(folder, cli):
    files = ("--system", folder / "settings/system.toml", "--phantom", folder / "settings/phantom.toml")
    options = ("--scans", 1, "--slab-mm", 3, "--no-empty", "--out", folder / "out", "--json")
    return pick(cli("simulate", "phantom", *files, *options).json["settings"], "system phantom")


def ct_and_observe_settings(folder, cli):
    ct = ("simulate", "ct", "--settings", folder / "settings/ct.toml", "--out", folder / "out")
    observe = ("observe", folder / "regions/mass", "--settings", folder / "settings/observe.toml")
    return [cli(*command, "--json").json["settings"] for command in (ct, observe)]


READINGS = [
    saved_observers,
    region_sets,
    region_signal_and_attributes,
    layouts_and_phantom_observers,
    phantom_result,
    history,
    choice_study,
    blur_study,
    node,
    node_spool_and_severity_model,
    view_analyses,
    exam_and_blur_settings,
    trial_cases,
    record_of_files,
    study_files,
    phantom_and_system_files,
    ct_and_observe_settings,
]
