"""A node, and DCMTK as the units that send to it."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pydicom

from breastiq.images import Header, Image, make_uid, write_mammogram
from breastiq.server.hosting import running
from breastiq.server.node.service import open_node
from breastiq.server.node.settings import NodeSettings
from breastiq.simulation.exam.views import ExamSettings, simulate_view
from breastiq.simulation.motion import Motion

STORED = "Received Store Response (Success)"
SMALL = ExamSettings(pixel_mm=0.1, field_mm=None, width_mm=110, depth_mm=65)
MOTION = Motion(length_mm=1.0, direction_deg=30)
_NUMBERS = itertools.count(1)


def dcmtk(name):
    """pynetdicom has programs of the same names, so this one is taken from beside one that only DCMTK has."""
    own = shutil.which("dcmsend")
    return own and shutil.which(name, path=Path(own).resolve().parent)


@contextmanager
def node_process(data, *options, first=None):
    """`first` is Python to run before the command."""
    start = ("-c", f"{first}; import runpy; runpy.run_module('breastiq', run_name='__main__')")
    start = start if first else ("-m", "breastiq")
    command = [sys.executable, *start, "serve", "--data", data, "--port", 0, "--dicom-port", 0]
    arguments = [str(word) for word in (*command, "--json", *options)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            places = json.loads(process.stdout.readline())
            yield SimpleNamespace(
                process=process, token=Path(places["token_file"]).read_text().strip(), **places
            )
        finally:
            process.kill()


@contextmanager
def local_node(data, **options):
    settings = NodeSettings(**{"data": data, "port": 0, "dicom_port": 0, **options})
    with open_node(settings) as node, running(node.app, node.site):
        yield SimpleNamespace(
            data=data, url=node.site.url, port=node.site.port, dicom_port=node.dicom_port, token=node.token
        )


@cache
def _breast(blurred):
    return simulate_view("L-CC", SMALL, motion=MOTION if blurred else None).image


class Unit:
    """The unit of one room, with an AE title of its own. An exam is known by its accession number."""

    def __init__(self, node, folder):
        self.node, self.folder, number = node, folder, next(_NUMBERS)
        self.room, self.title = f"Room {number}", f"UNIT{number}"

    def expose(self, exam, label="L-CC", *, blurred=False, ago_s=0, **facts):
        image, number = _breast(blurred), next(_NUMBERS)
        side, view = label.split("-")
        own = {"side": side, "view": view, "station": self.room, "accession": exam}
        own |= {"study_uid": make_uid(self.room, exam), "sop_uid": make_uid("exposure", number)}
        own |= {"acquired": (datetime.now() - timedelta(seconds=ago_s)).replace(microsecond=0)}
        header = image.header.model_copy(update=own | facts)
        write_mammogram(path := self.folder / f"{number}.dcm", Image(image.values, image.pixel_mm, header))
        return path

    def processed(self, raw, **attributes):
        copy, source = pydicom.dcmread(raw), pydicom.Dataset()
        source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID = copy.SOPClassUID, copy.SOPInstanceUID
        copy.SOPClassUID = pydicom.uid.DigitalMammographyXRayImageStorageForPresentation
        copy.SOPInstanceUID, copy.PresentationIntentType = make_uid("copy", raw.name), "FOR PRESENTATION"
        copy.update({"SourceImageSequence": [source], **attributes})
        copy.save_as(path := raw.with_suffix(".processed"), enforce_file_format=True)
        return path

    def truncated(self, whole):
        copy = pydicom.dcmread(whole)
        copy.PixelData = copy.PixelData[:1000]
        copy.save_as(path := whole.with_suffix(".short"))
        return path

    def lossy(self, whole):
        subprocess.run([dcmtk("dcmcjpeg"), "+ee", whole, path := whole.with_suffix(".lossy")], check=True)
        return path

    def send(self, *files, options=()):
        """How many were acknowledged. They have been judged on return."""
        stored = send(self.node.dicom_port, files, "-aet", self.title, *options)
        wait_until(lambda: not self.live()["waiting"])
        return stored

    def live(self):
        return get(self.node, "/api/live", room=self.room).json()

    def link(self, path="/", **more):
        return f"{self.node.url}{path}?{httpx.QueryParams(room=self.room, token=self.node.token, **more)}"


def start_sending(port, files, *options):
    """It offers only what the files need."""
    arguments = [dcmtk("storescu"), "-v", "-R", "-aec", "BREASTIQ", *options, "127.0.0.1", port, *files]
    return subprocess.Popen(
        list(map(str, arguments)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def acknowledged(sender):
    return sender.communicate()[0].count(STORED)


def send(port, files, *options):
    return acknowledged(start_sending(port, files, *options))


def small_files(folder, count):
    paths = [folder / f"{number}.dcm" for number in range(count)]
    for number, path in enumerate(paths):
        header = Header(kind="raw", side="L", view="CC", accession=str(number), study_uid=make_uid(number))
        write_mammogram(path, Image(np.full((300, 300), number + 1, np.uint16), 0.1, header))
    return paths


def send_through_kills(data, files, *, kills, within_s):
    """Kill the node at a random moment of each batch, and give the indices that it acknowledged.

    An image that was not acknowledged is never sent again, so a re-send cannot hide a loss.
    """
    rng, batch, stored = random.Random(0), len(files) // kills, set()
    for first in range(0, batch * kills, batch):
        with node_process(data) as node:
            sender = start_sending(node.dicom_port, files[first : first + batch])
            assert any(STORED in line for line in sender.stdout)
            time.sleep(rng.uniform(0, within_s))
        with sender:
            stored |= set(range(first, first + 1 + sender.stdout.read().count(STORED)))
    return stored


def get(node, path, **query):
    headers = {"Authorization": f"Bearer {node.token}"}
    return httpx.get(
        node.url + path, params=query, headers=headers, trust_env=False, timeout=30, verify=False
    )


def wait_until(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def settled_exams(node, timeout_s=90):
    """The node's exams, once its spool is empty."""
    wait_until(lambda: get(node, "/api/live").json()["waiting"] == 0, timeout_s)
    return get(node, "/api/exams").json()["exams"]
