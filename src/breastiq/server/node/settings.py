"""What a site may choose about its node."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from breastiq.base.options import (
    INPUT,
    PIXEL_MM,
    Option,
)
from breastiq.base.settings import Settings, load_settings
from breastiq.blur import BlurSettings
from breastiq.blur.severity.model import ModelOption
from breastiq.images.response import ResponseOption
from breastiq.server.hosting import LOOPBACK, NETWORK, Host, Names, Port

_UNITS, _STORAGE = "Receiving", "Storage"


class NodeSettings(Settings):
    """The options of `breastiq serve`. With no `dicom_port`, the node only watches its folder."""

    data: Annotated[Path, Option("Where results and the spool are kept.", "DIR")]
    host: Host = LOOPBACK
    port: Port = 8080
    names: Names = ()
    require_token: Annotated[
        bool, Option("Print no link that carries the token, as for a log.", group=NETWORK)
    ] = False
    dicom_host: Annotated[
        str, Option("Receive here. Off loopback it needs the senders' addresses.", "ADDRESS", group=_UNITS)
    ] = LOOPBACK
    dicom_port: Annotated[
        int | None, Option("The DICOM port; 0 takes any free one.", least=0, most=65535)
    ] = 11112
    ae_title: Annotated[str, Option("The node's AE title.", group=_UNITS)] = "BREASTIQ"
    senders: Annotated[
        tuple[str, ...],
        Option("A unit's address or network.", "ADDRESS", flag="--allow-sender", group=_UNITS),
    ] = ()
    watch: Annotated[Path | None, Option("Take images from this folder.", "DIR", group=_UNITS)] = None
    room_by: Annotated[
        Literal["station", "sender"], Option("Name rooms by Station Name or by AE title.", group=_UNITS)
    ] = "station"
    keep_images: Annotated[
        bool, Option("Keep received files, patients' details and all.", group=_STORAGE)
    ] = False
    retention_days: Annotated[
        float, Field(gt=0), Option("Delete an exam's results after this long.", group=_STORAGE)
    ] = 365
    crop_days: Annotated[
        float,
        Field(ge=0),
        Option("Delete full-resolution crops after this long; 0 keeps none.", group=_STORAGE),
    ] = 7
    pixel_mm: Annotated[float | None, PIXEL_MM] = Field(default=None, gt=0)
    response: ResponseOption = None
    blur: Annotated[
        BlurSettings,
        Option(
            "The blur check's thresholds, as a TOML file.",
            "FILE",
            flag="--settings",
            group=INPUT,
            load=lambda name: load_settings(BlurSettings, Path(name)),
        ),
    ] = BlurSettings()
    model: ModelOption = None
