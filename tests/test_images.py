import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import picture
from PIL import Image, ImageOps

from glff_timm import GlffError
from glff_timm.data import images
from glff_timm.data.folders import read_class_folders
from glff_timm.data.images import ImageError, open_image

PHOTO = picture("green", 0, (96, 64))


def distance(source, expected=PHOTO):
    return np.abs(
        np.asarray(open_image(source), float) - np.asarray(expected.convert("RGB"))
    ).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"])
def test_every_format_gives_the_photo_whatever_its_extension(kind):
    PHOTO.save("a café photo.JPG", kind, quality=95)
    assert distance("a café photo.JPG") < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_photo_stored_on_its_side_comes_upright(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    PHOTO.rotate(90, expand=True).save("turned", kind, exif=exif.tobytes(), quality=95)
    assert distance("turned") < 3


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "RGBA", "LA"])
def test_every_mode_gives_the_photo(mode):
    PHOTO.convert(mode).save("photo.tif")
    assert distance("photo.tif", PHOTO.convert(mode)) == 0


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(name):
    Image.fromarray(np.asarray(PHOTO.convert("L"), np.uint16) * 257).save(name)
    assert distance(name, PHOTO.convert("L")) == 0


def test_what_is_transparent_turns_white():
    Image.new("RGBA", (4, 4), (9, 9, 9, 0)).save("clear.png")
    assert np.asarray(open_image("clear.png")).min() == 255


def test_arrays_and_tensors_give_the_photo_and_standardised_ones_are_refused():
    array = np.array(PHOTO)
    for source in (array, array / 255, torch.from_numpy(array).permute(2, 0, 1) / 255):
        assert distance(source) == 0
    with pytest.raises(ImageError, match="floats from 0 to 1"):
        open_image(torch.randn(3, 8, 8))


def test_a_files_bytes_and_a_bf16_tensor_give_the_photo():
    PHOTO.save("photo.png")
    content = Path("photo.png").read_bytes()
    assert distance(content) == 0
    assert images.content_digest(content) == images.content_digest("photo.png")
    assert distance((torch.from_numpy(np.array(PHOTO)).permute(2, 0, 1) / 255).bfloat16()) < 0.5


def test_a_large_jpeg_decodes_at_reduced_size():
    PHOTO.resize((3000, 2200)).save("large.jpg")
    assert open_image("large.jpg", 448).size == (750, 550)


def test_an_image_past_the_pixel_limit_is_refused_from_its_header(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    PHOTO.save("big.png")
    Path("big.png").write_bytes(Path("big.png").read_bytes()[:100])
    with pytest.raises(ImageError, match="more than 1,000 pixels"):
        open_image("big.png")


def test_clutter_is_ignored_nested_folders_count_and_other_files_are_listed(photos):
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/a.png", "red/._a.png", "red/more/b.PNG"):
        (photos / name).parent.mkdir(exist_ok=True)
        PHOTO.save(photos / name, "PNG")
    PHOTO.save(photos / "blue" / "no extension", "JPEG")
    (photos / "red" / "Thumbs.db").write_text("x")
    (photos / "red" / "notes.txt").write_text("x")
    found = read_class_folders(photos)
    assert {k: len(v) for k, v in found.by_class.items()} == {"blue": 5, "green": 4, "red": 5}
    assert found.passed_over == [str(photos / "red" / "notes.txt")]


def test_a_root_of_splits_is_refused_with_the_remedy(photos):
    Path("data/test").mkdir(parents=True)
    photos.rename("data/train")
    with pytest.raises(GlffError, match=r"holds splits.*data/train"):
        read_class_folders(Path("data"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_once_as_pillow_does(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.save("turned.png", exif=exif)
    assert (
        distance(open_image("turned.png"), ImageOps.exif_transpose(Image.open("turned.png"))) == 0
    )


def test_an_exif_tag_of_the_wrong_type_does_no_harm():
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x0128, 2, 3, b"in")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    PHOTO.rotate(90, expand=True).save("odd.jpg", exif=exif, quality=95)
    assert distance("odd.jpg") < 3
