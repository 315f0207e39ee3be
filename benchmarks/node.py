"""The DICOM node: time to the verdict on the page, a burst of views, and kills during sending.

Needs the development install, Chromium and DCMTK. Name parts to run only those: latency, burst, kills.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
import pydicom
from harness import print_table
from playwright.sync_api import sync_playwright

from breastiq.images import make_uid, write_mammogram
from breastiq.simulation.exam.views import VIEWS, simulate_view
from breastiq.simulation.motion import Motion

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import node as nodes
from support.browser import find_chromium

ROOMS, ROUNDS, EVERY_S, BURST, KILLS = 4, 6, 10.0, 1000, 50
# storescu makes each copy a new image, with a new exam after every four.
AS_NEW = ("+II", "+IR", 4, "+IS", 1)
# When each new set of views was first drawn under its verdict.
NOTE_REDRAWS = """() => {
    const views = document.getElementById("views");
    window.redraws = {};
    const shown = () => [...views.querySelectorAll("img")].map(({ src }) => src);
    const judged = () => /Sharp|Blurred|Not assessed/.test(document.getElementById("verdict").textContent);
    const note = () => judged() && (redraws[shown()] ??= Date.now() / 1000);
    new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
}"""


def full_size_views(folder):
    for number, name in enumerate(VIEWS):
        motion = Motion(length_mm=0.8, direction_deg=30) if number % 2 else None
        write_mammogram(folder / f"{number}.dcm", simulate_view(name, motion=motion, seed=4100).image)
    return [folder / f"{number}.dcm" for number in range(len(VIEWS))]


def exams_of_room(folder, files, room):
    """A file for each round. Every four are an exam, which the node revises as they come."""
    for turn in range(ROUNDS):
        dataset = pydicom.dcmread(files[(room + turn) % len(files)])
        dataset.StationName, dataset.SOPInstanceUID = f"Room {room}", make_uid(room, turn)
        dataset.StudyInstanceUID = make_uid("exam", room, turn // len(files))
        dataset.AcquisitionDateTime = f"{datetime.now() + timedelta(seconds=turn * EVERY_S):%Y%m%d%H%M%S}"
        dataset.save_as(path := folder / f"room-{room}-{turn}.dcm", enforce_file_format=True)
        yield path


def send_one(port, file):
    """The moment of the last byte: storescu ends its line of dots then."""
    with nodes.start_sending(port, [file]) as sender:
        moment = next(time.time() for line in sender.stdout if "XMIT" in line)
        assert nodes.STORED in sender.stdout.read()
    return moment


def redraws(page):
    nodes.wait_until(lambda: len(page.evaluate("redraws")) == ROUNDS, 10)
    return sorted(page.evaluate("redraws").values())


def latency(folder, files):
    queues = [list(exams_of_room(folder, files, room)) for room in range(ROOMS)]
    with nodes.node_process(folder / "latency") as node, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        pages = [browser.new_page() for _ in queues]
        for room, page in enumerate(pages):
            page.goto(f"{node.link}&room=Room {room}")
            page.get_by_role("heading", name="Waiting for an image").wait_for()
            page.evaluate(NOTE_REDRAWS)
        start = time.time() + 1

        def work(queue):
            for turn, file in enumerate(queue):
                time.sleep(max(0, start + turn * EVERY_S - time.time()))
                yield send_one(node.dicom_port, file)

        # The worst case: all four rooms at the same moment.
        with ThreadPoolExecutor(ROOMS) as pool:
            sent = list(pool.map(list, map(work, queues)))
        delays = np.array([redraws(page) for page in pages]) - sent
    return {
        "job": f"{delays.size} full-size views, {ROOMS} rooms at once every {EVERY_S:g} s",
        "result": f"last byte to verdict on the page: median {np.median(delays):.2f} s, "
        f"95th percentile {np.percentile(delays, 95):.2f} s",
    }


def burst(folder, files):
    with nodes.node_process(folder / "burst") as node, ThreadPoolExecutor(1) as pool:
        start, process, memory = time.time(), psutil.Process(node.process.pid), []
        sending = pool.submit(nodes.send, node.dicom_port, files, "--repeat", BURST // len(files), *AS_NEW)
        while not sending.done() or any((folder / "burst/spool").iterdir()):
            memory.append(sum(p.memory_info().rss for p in [process, *process.children()]) / 1e6)
            time.sleep(0.5)
        views = [view for exam in nodes.settled_exams(node) for view in exam["views"]]
    judged = sum(view["verdict"] != "not_assessed" for view in views)
    peaks = ", ".join(f"{quarter.max():.0f}" for quarter in np.array_split(memory, 4))
    return {
        "job": f"a burst of {BURST} full-size views",
        "result": f"{sending.result()} acknowledged, {judged} judged, in {time.time() - start:.0f} s; "
        f"peak memory in each quarter {peaks} MB",
    }


def kills(folder, _):
    (folder / "small").mkdir()
    files = nodes.small_files(folder / "small", 40 * KILLS)
    stored = nodes.send_through_kills(folder / "kills", files, kills=KILLS, within_s=0.9)
    with nodes.node_process(folder / "kills") as node:
        exams = nodes.settled_exams(node, 600) + nodes.get(node, "/api/exams", offset=1000).json()["exams"]
    lost = stored - {int(exam["accession"]) for exam in exams}
    return {
        "job": f"{KILLS} kills while sending",
        "result": f"{len(stored)} of {len(files)} acknowledged, {len(lost)} of those lost",
    }


if __name__ == "__main__":
    parts = [part for part in (latency, burst, kills) if part.__name__ in sys.argv[1:] or not sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        views = full_size_views(Path(scratch))
        print_table("DICOM node", [part(Path(scratch), views) for part in parts])
