"""A user's masks, matched to their images."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.options import Option
from breastiq.images import ImageFile, find_images
from breastiq.images.formats import FORMATS

_ENDINGS = ("_mask", "-mask", ".mask")
_EXTENSIONS = {".dicom", ".gz", *(suffix for known in FORMATS for suffix in known.suffixes)}

MaskOption = Annotated[
    Path | str | None,
    Option("Your own breast mask, not zero on tissue; or a folder of masks named as the images are.", "PATH"),
]


class UserMasks:
    """One mask file for every image, or a folder of masks named as their images are.

    The mask of `exam/L-CC.dcm` is `exam/L-CC.png` or `exam/L-CC_mask.png`, in any image format. An image
    with no mask in the folder keeps the automatic one.
    """

    def __init__(self, path: Path) -> None:
        catalog = find_images(path)
        self._path, self._files = path, catalog.require_images()
        if damaged := catalog.damaged:
            raise InputError(f"The mask {damaged[0].file}: {damaged[0].reason}")
        self._for_all = len(self._files) == 1 and not path.is_dir()
        self._by_name = {_key(file.name): file for file in self._files}
        self._places = {_place(file) for file in self._files}

    def without_masks(self, images: tuple[ImageFile, ...]) -> list[ImageFile]:
        """The images that are not the masks themselves, which may lie among them."""
        rest = [image for image in images if _place(image) not in self._places]
        if not any(self.file_for(image) for image in rest):
            raise InputError(
                "no mask matches an image. Keep the masks in a folder of their own, and name each as its "
                "image is named, such as L-CC.png for L-CC.dcm.",
                file=self._path.name,
            )
        return rest

    def file_for(self, image: ImageFile) -> ImageFile | None:
        return self._files[0] if self._for_all else self._by_name.get(_key(image.name))

    def read_for(self, image: ImageFile) -> NDArray[Any] | None:
        file = self.file_for(image)
        return file.read(pixel_mm=1.0).values if file else None


def _place(file: ImageFile) -> tuple[str, str]:
    return file.location, PurePosixPath(file.name).name


def _key(name: str) -> str:
    path = PurePosixPath(name.casefold())
    while path.suffix in _EXTENSIONS:
        path = path.with_suffix("")
    key = str(path)
    return next((key.removesuffix(ending) for ending in _ENDINGS if key.endswith(ending)), key)
