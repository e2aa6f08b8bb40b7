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

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Images in a batch, and the processes that cut their crops.
_LOADING = {
    "cpu": {"batch_size": 6},
    "cuda": {
        "batch_size": 64,
        "num_workers": 8,
        "multiprocessing_context": "fork",
        "pin_memory": True,
    },
}


def images_per_second(files: list[Path], size: int, device: str = "cpu", warm: int = 2) -> float:
    """The whole image and ten random crops, in fp32."""
    model = feat_resnet12().eval().to(device)
    finish = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])
    cuts = [transforms.Resize((size, size)), *[transforms.RandomResizedCrop(size, (0.4, 1.0))] * 10]

    loading = _LOADING[device]

    def views(batch: list[Path]) -> torch.Tensor:
        photos = [Image.open(file).convert("RGB") for file in batch]
        return torch.stack([finish(cut(photo)) for photo in photos for cut in cuts])

    @torch.no_grad()
    def run(some: list[Path]) -> None:
        for batch in DataLoader(some, collate_fn=views, **loading):
            model(batch.to(device, non_blocking=True))

    run(files[:warm])
    return len(files) / seconds(lambda: run(files))


def encode(size: int, images: int, warm: int = 2) -> dict[str, float]:
    files = write_images(images, (size, size))
    return {"views_per_second": 11 * images_per_second(files, size, DEVICE, warm)}


def episodes(shots: int, count: int) -> dict[str, float]:
    labels = [row // 600 for row in range(12_000)]
    dataset = FeaturesDataset(labels, torch.randn(12_000, 1280), list(map(str, range(20))))

    def run() -> None:
        # Its sampler passes an argument that torch no longer takes.
        with patch.object(Sampler, "__init__", lambda *_, **__: None):
            sampler = TaskSampler(dataset, n_way=5, n_shot=shots, n_query=15, n_tasks=count)
        loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
        evaluate(PrototypicalNetworks(), loader, device=DEVICE, use_tqdm=False)

    return {"seconds": seconds(run)}
