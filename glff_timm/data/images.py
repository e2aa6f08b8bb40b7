"""Decoding one image, however it was saved, into upright 8-bit RGB."""

import hashlib
import io
import os
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from torch import Tensor

from glff_timm.errors import GlffError

pillow_heif.register_heif_opener()

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "PPM")
SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .avif .heic .heif .ppm .pgm".split()  # noqa: SIM905
)
# Smaller JPEGs decode in full, so that they give exactly what timm's transform gives.
_LEAST_DRAFT = 512
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
# MAX_PIXELS lies above the size at which Pillow starts to warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL.Image")


class ImageError(GlffError):
    """One image cannot be used."""


@dataclass(frozen=True)
class Encoded:
    """An image file's bytes or its path, and optionally the box to keep, in pixels."""

    file: Path | bytes = field(repr=False)
    box: tuple[int, int, int, int] | None = None


ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Tensor | Encoded


def several(images: Iterable[ImageSource]) -> Iterable[ImageSource]:
    """Refuse one image where several are expected: its rows or letters would be taken for them."""
    one_array = isinstance(images, np.ndarray | Tensor) and images.ndim in (2, 3)
    if one_array or isinstance(images, str | os.PathLike | bytes | Image.Image | Encoded):
        raise GlffError("expected several images or paths. Put a single one in a list.")
    return images


def describe(source: ImageSource) -> str:
    """The image's path, or what else it is."""
    if isinstance(source, Encoded) and isinstance(source.file, Path):
        source = source.file
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return getattr(source, "filename", "") or f"<{type(source).__name__} in memory>"


@contextmanager
def _naming_failures(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError(
            f'image "{describe(source)}" has more than {MAX_PIXELS:,} pixels. Scale it down.'
        ) from error
    except FileNotFoundError as error:
        raise ImageError(f'there is no image at "{describe(source)}". Check the path.') from error
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        TypeError,
        struct.error,
    ) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "damaged, or not an image" if unknown else str(error).strip()
        raise ImageError(
            f'cannot read image "{describe(source)}" ({cause}). Replace or remove it.'
        ) from error


def _from_array(source: np.ndarray | Tensor) -> Image.Image:
    if isinstance(source, Tensor) and source.is_floating_point():
        source = source.float()  # NumPy has no bf16.
    array = source.numpy(force=True) if isinstance(source, Tensor) else source
    if isinstance(source, Tensor) and array.ndim == 3 and len(array) in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ValueError(f"its shape is {array.shape}, not (height, width, channels)")
    if array.dtype == np.uint16:
        array = array / 65535
    if array.dtype != np.uint8:
        fractional = array.dtype.kind in "fb"
        if not (array.min() >= 0 and array.max() <= (1 if fractional else 255)):
            raise ValueError("its values must be integers from 0 to 255, or floats from 0 to 1")
        array = np.rint(array * 255.0 if fractional else array).astype(np.uint8)
    return Image.fromarray(array)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        array = np.asarray(image)
        deep = image.mode.startswith("I;16") or (image.mode == "I" and array.max() > 255)
        return _from_array(array / 65535 if deep else array).convert("RGB")
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Ink has no colour without its profile. One that is not for ink is ignored, as viewers do.
        with suppress(ImageCms.PyCMSError):
            ink, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, ink, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _stream(source: str | os.PathLike[str] | bytes | Encoded) -> io.BytesIO | io.BufferedReader:
    file = source.file if isinstance(source, Encoded) else source
    return io.BytesIO(file) if isinstance(file, bytes) else Path(file).open("rb")


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source
    elif isinstance(source, np.ndarray | Tensor):
        yield _from_array(source)
    else:
        with _stream(source) as stream, Image.open(stream, "r", FORMATS) as image:
            yield image


def open_image(source: ImageSource, size: int | None = None) -> Image.Image:
    """Decode an image, on white if it is transparent.

    A large JPEG comes at reduced scale, but no smaller than `size`. The result's
    `info["full_size"]` is the size before that.
    """
    box = source.box if isinstance(source, Encoded) else None
    with _naming_failures(source), _opened(source) as image:
        full_size = image.size
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if size and not box and image is not source:
            image.draft(None, (max(size, _LEAST_DRAFT),) * 2)
        result = image.crop(box)
        # Not ImageOps.exif_transpose, which rewrites the other tags and fails on odd ones.
        if turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1)):
            result = result.transpose(Image.Transpose[turn])
        result = _to_rgb(result)
    result.info = {"full_size": result.size if box else full_size}
    return result


def load_pixels(source: ImageSource, size: int) -> np.ndarray:
    """The whole image squashed to uint8 (size, size, 3), as timm's transform does."""
    return np.asarray(open_image(source, size).resize((size, size), Image.Resampling.BICUBIC))


def content_digest(source: ImageSource) -> str:
    """A hash of what the image holds. Its name and dates play no part."""
    if isinstance(source, Image.Image | np.ndarray | Tensor):
        image = open_image(source)
        content = str(image.size).encode() + image.tobytes()
        return hashlib.sha256(content).hexdigest()[:32]
    with _naming_failures(source), _stream(source) as stream:
        digest = hashlib.file_digest(stream, "sha256")
    digest.update(str(source.box if isinstance(source, Encoded) else None).encode())
    return digest.hexdigest()[:32]
