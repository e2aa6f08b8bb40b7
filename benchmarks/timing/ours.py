"""Each interface of glff-timm."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch

from glff_timm import Encoder, FewShotClassifier, evaluate_features
from glff_timm.checkpoints import load_fused
from glff_timm.classifier.fitted import Fitted
from glff_timm.classifier.support import Example, Support
from glff_timm.cli.main import main
from glff_timm.data.folders import read_class_folders
from glff_timm.encoding.devices import Hardware
from glff_timm.evaluation.harness import HEADS, Evaluation, evaluate
from glff_timm.models import ResNet12
from glff_timm.training.backbone_task import BackboneTask
from glff_timm.training.optimizer import Optimizer
from glff_timm.training.settings import PretrainRecipe
from timing.inputs import seconds, write_images


def matrix_multiply() -> dict[str, float]:
    matrix = torch.randn(2048, 2048, dtype=Hardware.choose("cpu").dtype)
    return {"gflops": 2 * 2048**3 / seconds(lambda: matrix @ matrix, 5) / 1e9}


def importing(module: str) -> dict[str, float]:
    return {
        "seconds": seconds(
            lambda: subprocess.check_call([sys.executable, "-c", f"import {module}"]), 2
        )
    }


@torch.no_grad()
def forward(batch: int) -> dict[str, float]:
    model = timm.create_model("glff_resnet12.fc100", pretrained=True).eval()
    images = torch.randn(batch, 3, 32, 32)
    return {"views_per_second": 11 * batch / seconds(lambda: model(images), 2)}


def encode(size: int, images: int, precision: Any = "auto", warm: int = 2) -> dict[str, float]:
    model = load_fused("glff_resnet12.fc100", view_size=size)
    model.pretrained_cfg["input_size"] = (3, size, size)
    files, encoder = (
        write_images(images, (size, size)),
        Encoder(model, precision=precision, cache=False),
    )
    setup = seconds(lambda: encoder.embed(files[:warm]))
    rate = images / seconds(lambda: encoder.embed(files))
    return {"views_per_second": encoder.views_per_image * rate, "setup_seconds": setup}


def episodes(shots: int, count: int, head: str = "prototype") -> dict[str, float]:
    features = torch.randn(12_000, 1280, device=Hardware.choose().device)
    labels = torch.arange(12_000) // 600
    settings: dict[str, Any] = {"shots": shots, "episodes": count, "head": HEADS[head]}
    return {"seconds": seconds(lambda: evaluate_features(features, labels, **settings))}


def evaluation(images: int) -> dict[str, float]:
    folder = write_images(images, (32, 32))[0].parents[1]
    settings = Evaluation(
        str(folder), model="glff_resnet12.fc100", cache_dir=Path(tempfile.mkdtemp())
    )
    return {f"{state}_seconds": seconds(lambda: evaluate(settings)) for state in ("cold", "warm")}


def training_step(size: int, compiled: bool = False, repeats: int = 2) -> dict[str, float]:
    recipe, hardware = PretrainRecipe(sizes=(size,)), Hardware.choose(training=True)
    data = read_class_folders(write_images(recipe.batch_size, (size, size))[0].parents[1])
    task = BackboneTask(ResNet12(5), data, data, size, recipe, hardware)
    optimizer, images = Optimizer(task, recipe), torch.randn(recipe.batch_size, 3, size, size)
    plain = ResNet12(5).to(hardware.device, memory_format=torch.channels_last)
    images = images.to(hardware.device, memory_format=torch.channels_last)

    def whole() -> None:
        task(next(task.updates(0, 0.5))).backward()
        optimizer.step(0.5)

    def bare(backbone: ResNet12) -> None:
        with hardware.autocast():
            backbone(images).sum().backward()

    work = {"step": whole, "bare": lambda: bare(task.backbone), "bare_plain": lambda: bare(plain)}
    with task.tuned(compiled):
        return {f"{k}_per_second": len(images) / seconds(job, repeats) for k, job in work.items()}


def fit_encoded(classes: int) -> dict[str, float]:
    model, rows = timm.create_model("glff_dinov2_small").eval(), range(5 * classes)
    features = torch.randn(classes, 1, 384).repeat_interleave(5, 0) + torch.randn(len(rows), 7, 384)
    support = Support([Example(row // 5, str(row), None) for row in rows], features)
    return {"seconds": seconds(lambda: Fitted.of(model, support))}


def classify(**options: Any) -> dict[str, float]:
    """The slower case, in which the classifier gives its crops a weight."""
    small, large = write_images(30, (500, 375)), write_images(30, (4000, 3000))
    classifier = FewShotClassifier(**options)
    rates = {"fit_per_second": 5 / seconds(lambda: classifier.fit(small[:5], range(5)))}
    object.__setattr__(classifier.fitted.rule, "local_weight", 0.5)
    for name, files in (("small", small), ("12_megapixel", large)):
        rates[f"{name}_per_second"] = 30 / seconds(lambda files=files: classifier.predict(files))
    return rates


def predict_command(images: int) -> dict[str, float]:
    files, folder = write_images(images, (64, 48)), Path(tempfile.mkdtemp())
    model, rows = str(folder / "c.safetensors"), str(folder / "rows.csv")
    FewShotClassifier("glff_resnet12.fc100", num_views=1, view_size=16).fit(
        files[:5], range(5)
    ).save(model)
    command = ["predict", model, str(files[0].parents[1]), "-o", rows]
    return {"images_per_second": images / seconds(lambda: main(command))}
