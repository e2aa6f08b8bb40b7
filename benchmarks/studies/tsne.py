"""Figures 9 and 10: five test classes in the plane, before and after fusion."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score

from glff_timm import Encoder
from glff_timm.data.datasets import Dataset
from glff_timm.evaluation.provenance import describe_encoder, versions
from glff_timm.plots.canvas import canvas, caption

CLASSES, IMAGES = 5, 50
_TITLES = {"global": "The whole image", "global_local": "The whole image and its fused crops"}


def tsne(dataset: Dataset, model: str, path: Path) -> dict[str, Any]:
    """Draw seeded classes. The silhouettes are of the embeddings, which t-SNE distorts."""
    data = dataset.load("test")
    chosen = np.random.default_rng(0).choice(data.classes, CLASSES, replace=False).tolist()
    data, encoder = data.only(chosen).capped(IMAGES), Encoder(model)
    features, names = encoder.view_features(data.images), np.array(data.names)
    silhouettes = {}
    with canvas(path, 9, 4.2) as figure:
        for axes, (variant, title) in zip(figure.subplots(1, 2), _TITLES.items(), strict=True):
            embeddings = encoder.fuse(features, variant).detach().numpy()
            silhouettes[variant] = float(silhouette_score(embeddings, names))
            points = TSNE(random_state=0).fit_transform(embeddings)
            for name in data.classes:
                axes.scatter(*points[names == name].T, s=14, label=caption(name))
            axes.set(title=f"{title} (silhouette {silhouettes[variant]:.3f})", xticks=[], yticks=[])
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=CLASSES)
    return {
        "silhouette": silhouettes,
        "classes": data.classes,
        "images": len(names),
        "model": describe_encoder(encoder),
        "versions": versions(),
    }
