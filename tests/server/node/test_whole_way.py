"""The command, in a process of its own."""

import csv
import io
import signal
import subprocess
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pydicom
import pytest
from playwright.sync_api import expect
from support.node import (
    MOTION,
    SMALL,
    dcmtk,
    get,
    local_node,
    node_process,
    send,
    send_through_kills,
    settled_exams,
    small_files,
)

from breastiq import InputError
from breastiq.blur import ViewAnalysis, check_blur
from breastiq.images import Image, make_uid, write_mammogram
from breastiq.server.node.schema import Database
from breastiq.simulation.exam.views import VIEWS, simulate_view

pytestmark = pytest.mark.usefixtures("with_dcmtk")
PATIENT = {"PatientName": "Quixote^Dulcinea", "PatientID": "ZX990417", "PatientBirthDate": "19610417"}
ROOM, ACCESSION = "../<i>Room 1", "=<b>A17</b>"


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    """A simulated exam whose L-CC moved, that view's processed twin, and its sharp retake."""
    folder = tmp_path_factory.mktemp("exam")

    def write(name, image, compression=None, **facts):
        header = image.header.model_copy(
            update={"station": ROOM, "accession": ACCESSION, "force_n": 95, **facts}
        )
        write_mammogram(folder / name, Image(image.values, image.pixel_mm, header), compression=compression)
        dataset = pydicom.dcmread(folder / name)
        dataset.update(PATIENT | {"SeriesDescription": "Dulcinea's exam"})
        dataset.save_as(folder / name)
        return folder / name

    images = {
        name: simulate_view(name, SMALL, motion=MOTION if name == "L-CC" else None).image for name in VIEWS
    }
    moved = images["L-CC"].header
    twin = {"kind": "processed", "sop_uid": make_uid("twin"), "source_uid": moved.sop_uid}
    later = moved.acquired + timedelta(minutes=5)
    return SimpleNamespace(
        folder=folder,
        views=[write(name, image) for name, image in images.items()],
        twin=write("twin", images["L-CC"], "jpeg-lossless", **twin),
        retake=write("retake", simulate_view("L-CC", SMALL).image, acquired=later),
    )


def test_an_exam_from_storescu_to_the_page_and_the_audit(exam, tmp_path, open_page, capfd):
    with node_process(tmp_path) as node:
        echo = subprocess.run([dcmtk("echoscu"), "127.0.0.1", str(node.dicom_port)], check=False)
        assert echo.returncode == 0
        page = open_page(f"{node.link}&{httpx.QueryParams(room=ROOM)}")
        expect(page.locator("#verdict")).to_have_text("Waiting for an image")

        assert send(node.dicom_port, [exam.twin], "-xs") == 1
        expect(page.locator("#verdict")).to_have_text("✗ Blurred: L-CC")
        expect(page.locator("#exam")).to_have_text(f"Taken 1 Jan 2020, 09:01 · accession {ACCESSION}")
        expect(page.locator("#room")).to_have_value(ROOM)
        page.get_by_role("button", name="Retaken").click()
        expect(page.locator("[aria-pressed=true]")).to_have_text("Retaken")

        # Image by image, with no end marker (pydicom/pynetdicom#369): each view revises its exam.
        assert [send(node.dicom_port, [view]) for view in exam.views] == [1] * 4
        expect(page.locator(".view.sharp")).to_have_count(3)
        before = settled_exams(node)
        assert [(v["kind"], v["decision"]) for v in before[0]["views"] if v["verdict"] == "blurred"] == [
            ("raw", "retaken")
        ]
        expect(page.locator(".blurred img")).to_have_js_property("complete", True)
        assert page.locator(".blurred img").evaluate("image => image.naturalWidth") > 100
        assert send(node.dicom_port, exam.views, "-xi") == 4
        assert settled_exams(node) == before

        assert send(node.dicom_port, [exam.retake]) == 1
        expect(page.locator("#verdict")).to_have_text(
            "Sharp: R-CC, L-CC, R-MLO, L-MLO · Settled: L-CC retaken"
        )
        fields = ("side", "view", "verdict", "motion_mm", "direction_deg", "area_fraction", "retake")
        batch = [view for view in check_blur(exam.folder).exams[0].views if not view.duplicate]
        live = settled_exams(node)[0]["views"]
        assert [[v[f] for f in fields] for v in live] == [[getattr(v, f) for f in fields] for v in batch]

        rates = {(r["by"], r["group"]): r for r in csv.DictReader(io.StringIO(get(node, "/audit.csv").text))}
        assert [rates["room", ROOM][name] for name in ("views", "blur_rate", "retaken")] == ["5", "0.2", "1"]
        assert rates["force_n", "90 to under 120"]["views"] == rates["month", "2020-01"]["views"] == "5"
        page.get_by_role("link", name="Audit").click()
        expect(page.get_by_role("row").filter(has_text=f"{ROOM}, 2020-01")).to_contain_text("20.0%")
    expect(page.locator("#lost")).to_contain_text("Connection lost")

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["lock", "node.sqlite", "spool", "token"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))
    stored = Database(tmp_path / "node.sqlite").rows("SELECT analysis FROM analyses")
    kept = (tmp_path / "node.sqlite").read_bytes().decode("latin-1") + capfd.readouterr().err
    kept += "".join(ViewAnalysis.from_bytes(row[0]).model_dump_json() for row in stored)
    uid = pydicom.dcmread(exam.twin).StudyInstanceUID
    assert not [secret for secret in ("Quixote", "Dulcinea", "ZX990417", "19610417", uid) if secret in kept]


def test_kills_during_sending_lose_no_acknowledged_image(tmp_path):
    stored = send_through_kills(tmp_path / "data", small_files(tmp_path, 30), kills=2, within_s=0.2)
    with node_process(tmp_path / "data") as node:
        found = {int(exam["accession"]) for exam in settled_exams(node)}
        node.process.send_signal(signal.SIGTERM)
        assert node.process.wait(60) == 0
    assert stored and found >= stored


def test_a_data_folder_has_one_node_at_a_time(tmp_path):
    with local_node(tmp_path), pytest.raises(InputError, match="Another node"), local_node(tmp_path):
        pass
