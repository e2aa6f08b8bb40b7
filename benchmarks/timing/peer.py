"""The same jobs in easyfsl, written as its own examples do them."""

from pathlib import Path
from unittest.mock import patch

import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.modules import feat_resnet12
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate
from PIL import Image
from torch.utils.data import DataLoader, Sampler
from torchvision import transforms

from timing.inputs import seconds, write_images


def images_per_second(files: list[Path], size: int) -> float:
    """The whole image and ten random crops, in fp32."""
    model = feat_resnet12().eval()
    finish = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])
    cuts = [transforms.Resize((size, size)), *[transforms.RandomResizedCrop(size, (0.4, 1.0))] * 10]

    def views(batch: list[Path]) -> torch.Tensor:
        photos = [Image.open(file).convert("RGB") for file in batch]
        return torch.stack([finish(cut(photo)) for photo in photos for cut in cuts])

    @torch.no_grad()
    def run(some: list[Path]) -> None:
        for batch in DataLoader(some, batch_size=6, collate_fn=views):
            model(batch)

    run(files[:2])
    return len(files) / seconds(lambda: run(files))


def encode(size: int, images: int) -> dict[str, float]:
    return {"views_per_second": 11 * images_per_second(write_images(images, (size, size)), size)}


def episodes(shots: int, count: int) -> dict[str, float]:
    labels = [row // 600 for row in range(12_000)]
    dataset = FeaturesDataset(labels, torch.randn(12_000, 1280), list(map(str, range(20))))

    def run() -> None:
        # Its sampler passes an argument that torch no longer takes.
        with patch.object(Sampler, "__init__", lambda *_, **__: None):
            sampler = TaskSampler(dataset, n_way=5, n_shot=shots, n_query=15, n_tasks=count)
        loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
        evaluate(PrototypicalNetworks(), loader, device="cpu", use_tqdm=False)

    return {"seconds": seconds(run)}
