"""Each layout, as a small made-up copy of a benchmark."""

import hashlib
import io
import pickle
import shutil
import tarfile
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from conftest import serving
from PIL import Image

from glff_timm import GlffError
from glff_timm.data.archives import Archive
from glff_timm.data.benchmarks import BENCHMARKS
from glff_timm.data.datasets import Dataset
from glff_timm.data.images import open_image
from glff_timm.data.pickles import read_pickle

SMALL = replace(BENCHMARKS["mini_imagenet"], images=(128, 32, 40), per_class=2)
CLASSES = sorted(SMALL.classes("test"))
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), dtype=np.uint8)
LABELS = [index // 2 for index in range(40)]
NAMES = [f"{index:02}.png" for index in range(40)]


def dump(name, value):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(pickle.dumps(value, protocol=2))


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def class_folders():
    for index, label in enumerate(LABELS):
        save(f"{('train', 'test')[index % 2]}/{CLASSES[label]}/{NAMES[index]}", PIXELS[index])


def flat_folder():
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        save(f"images/{name}", pixels)
    rows = [f"{name},{CLASSES[label]}" for name, label in zip(NAMES, LABELS, strict=True)]
    Path("test.csv").write_text("\n".join(["filename,label", *reversed(rows)]))


def cifar():
    dump("cifar-100-python/meta", {"fine_label_names": CLASSES})
    for name, part in (("train", slice(1, 40, 2)), ("test", slice(0, 40, 2))):
        data = PIXELS[part].transpose(0, 3, 1, 2).reshape(20, -1)
        fields = {"data": data, "fine_labels": LABELS[part], "filenames": NAMES[part]}
        dump(f"cifar-100-python/{name}", fields)


def cub():
    paths = [f"{CLASSES[label]}/{name}" for name, label in zip(NAMES, LABELS, strict=True)]
    for path, pixels in zip(paths, PIXELS, strict=True):
        save(f"CUB_200_2011/images/{path}", pixels)
    Path("CUB_200_2011/images.txt").write_text("".join(f"{n} {p}\n" for n, p in enumerate(paths)))
    boxes = "".join(f"{number} 2.0 3.0 10.0 20.0\n" for number in range(40))
    Path("CUB_200_2011/bounding_boxes.txt").write_text(boxes)


def learn2learn():
    class_dict = {name: [2 * index, 2 * index + 1] for index, name in enumerate(CLASSES)}
    dump("mini-imagenet-cache-test.pkl", {"image_data": PIXELS, "class_dict": class_dict})


def metaoptnet():
    dump("miniImageNet_category_split_test.pickle", {"data": PIXELS, "labels": LABELS})


def tiered_npz():
    np.savez("test_images.npz", images=PIXELS)
    dump("test_labels.pkl", {"labels": LABELS})


def tiered_png():
    files = [io.BytesIO() for _ in PIXELS]
    for file, pixels in zip(files, PIXELS, strict=True):
        Image.fromarray(pixels).save(file, "PNG")
    dump("test_images_png.pkl", [np.frombuffer(f.getvalue(), np.uint8)[:, None] for f in files])
    dump("test_labels.pkl", {"label_specific": np.array(LABELS)})


def small(name):
    """The made-up data, in the layouts of the named benchmark."""
    return replace(SMALL, own_layouts=BENCHMARKS[name].own_layouts)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (class_folders, "mini_imagenet"),
        (flat_folder, "mini_imagenet"),
        (learn2learn, "mini_imagenet"),
        (metaoptnet, "mini_imagenet"),
        (cifar, "fc100"),
        (cub, "cub_chen"),
        (tiered_npz, "tiered_imagenet"),
        (tiered_png, "tiered_imagenet"),
    ],
)
def test_every_layout_gives_the_same_images_in_the_same_order(write, name):
    write()
    found = small(name).load(Path(), "test")
    assert found.labels.tolist() == LABELS
    np.testing.assert_array_equal([np.asarray(open_image(i)) for i in found.images], PIXELS)


@pytest.mark.parametrize(("write", "name"), [(cub, "cub_chen"), (learn2learn, "mini_imagenet")])
def test_another_benchmark_may_lie_in_the_same_folder(write, name):
    cifar()
    dump("cifar-100-python/meta", {"fine_label_names": BENCHMARKS["fc100"].classes("test")})
    write()
    assert small(name).load(Path(), "test").classes == CLASSES


def test_cub_is_cropped_to_its_boxes_on_request():
    cub()
    first = small("cub_chen").load(Path(), "test", box_crops=True).images[0]
    np.testing.assert_array_equal(open_image(first), PIXELS[0, 3:23, 2:12])


def test_a_missing_image_or_class_is_named_with_the_source():
    class_folders()
    Path("train", CLASSES[0], NAMES[0]).unlink()
    with pytest.raises(GlffError, match=f"{CLASSES[0]} has 1.*image-net.org"):
        SMALL.load(Path(), "test")
    shutil.rmtree(Path("test", CLASSES[0]))
    with pytest.raises(GlffError, match=f"lacks 1 of its 20 classes: {CLASSES[0]}"):
        SMALL.load(Path(), "test")


@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_the_splits_share_no_class(benchmark):
    names = [name for split in ("train", "val", "test") for name in benchmark.classes(split)]
    assert len(names) == len(set(names)) in (100, 200, 608)


def test_a_pickle_that_would_run_code_is_refused():
    class Maker:
        def __reduce__(self):
            return open, ("made", "w")

    dump("data.pkl", {"data": Maker()})
    with pytest.raises(GlffError, match="not plain data"):
        read_pickle(Path("data.pkl"))
    assert not Path("made").exists()


def archive_of(member):
    Path("content").write_text("x")
    with tarfile.open("set.tgz", "w:gz") as tar:
        tar.add("content", member)
    return hashlib.md5(Path("set.tgz").read_bytes()).hexdigest()


def test_an_archive_is_fetched_checked_and_unpacked():
    md5 = archive_of("set/file")
    with serving(SimpleHTTPRequestHandler) as address:
        Archive(f"{address}/set.tgz", md5, "set").unpack(Path("root"), download=True)
        with pytest.raises(GlffError, match="could not download"):
            Archive(f"{address}/set.tgz", "0" * 32, "set").unpack(Path("other"), download=True)
    assert Path("root/set/file").read_text() == "x"
    with pytest.raises(GlffError, match="checksum"):
        Archive("set.tgz", "0" * 32, "set").unpack(Path(), download=False)


def test_an_archive_cannot_write_outside_its_folder():
    with pytest.raises(GlffError, match="cannot unpack"):
        Archive("set.tgz", archive_of("../escaped"), "set").unpack(Path(), download=False)
    assert not Path("escaped").exists()


def test_own_classes_are_split_by_the_seed(six_classes):
    splits = [Dataset(str(six_classes)).base_and_validation(seed) for seed in (0, 0, 1)]
    base, validation = splits[0]
    assert sorted(base.classes + validation.classes) == sorted(
        p.name for p in six_classes.iterdir()
    )
    assert splits[1][0].classes == base.classes != splits[2][0].classes


def test_the_class_named_train_is_told_from_the_train_folder():
    fc100 = replace(BENCHMARKS["fc100"], images=(120, 40, 40), per_class=2)
    for name in fc100.classes("train"):
        for folder in ("train", "test"):
            save(f"{folder}/{name}/{folder}.png", PIXELS[0])
    assert len(fc100.load(Path(), "train").by_class["train"]) == 2
