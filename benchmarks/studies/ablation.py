"""Tables 4 to 6 and Figures 7 and 8: each variant, as published and with our defaults."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from glff_timm import Encoder, evaluate_features
from glff_timm.checkpoints import load_fused
from glff_timm.data.datasets import Dataset
from glff_timm.evaluation.provenance import departures, describe_encoder, versions
from glff_timm.models.views import MAX_VIEWS
from glff_timm.plots.canvas import canvas
from glff_timm.storage import tensors_digest
from glff_timm.training.recipes import ADAPT
from glff_timm.training.settings import AdaptRecipe
from studies.protocol import SHOTS, VARIANTS, Protocol

AS_PUBLISHED = replace(ADAPT["paper"], images_per_class=ADAPT["mini_imagenet"].images_per_class)
CROPS = range(2, MAX_VIEWS + 1, 2)
_TITLES = {"paper": "The paper preset", "default": "Our defaults"}


def ablation(
    protocol: Protocol, dataset: Dataset, model: str, recipe: AdaptRecipe = AS_PUBLISHED
) -> dict[str, Any]:
    """Encode 20 random crops once. Fewer are the first of those, and both fusions see them."""
    weights = tensors_digest(load_fused(model).backbone.state_dict())
    published = protocol.adapted(f"as_published_{weights[:8]}", dataset, recipe, model)
    evaluations = {
        "paper": protocol.evaluation(dataset, published, preset="paper"),
        "default": protocol.evaluation(dataset, model, crop_seed=0),
    }
    encoders = {name: settings.make_encoder() for name, settings in evaluations.items()}
    data = dataset.load("test").capped(protocol.images_per_class)
    features = Encoder(model, num_views=MAX_VIEWS, crop_seed=0).view_features(data.images)

    def rows(encoder: Encoder, crops: int) -> list[dict[str, Any]]:
        found, control = [], {}
        for variant in VARIANTS:
            embeddings = encoder.fuse(features[:, : 1 + crops], variant).to(encoder.hardware.device)
            for shots in SHOTS:
                result = evaluate_features(
                    embeddings, data.names, shots=shots, episodes=protocol.episodes
                )
                gain = result.minus(control.setdefault(shots, result))
                row = {"crops": crops, "variant": variant, "shots": shots}
                row |= {"accuracy": result.accuracy, "ci95": result.ci95}
                found.append(row | {"paired": {"difference": gain.accuracy, "ci95": gain.ci95}})
        return found

    return {
        **{
            name: {
                "results": [row for crops in CROPS for row in rows(encoder, crops)],
                "model": describe_encoder(encoder),
                "departures_from_paper": departures(encoder),
            }
            for name, encoder in encoders.items()
        },
        "placed": protocol.score(dataset, model),
        "versions": versions(),
    }


def draw_crops(study: dict[str, Any], path: Path) -> None:
    with canvas(path, 9, 6) as figure:
        for shots, pair in zip(SHOTS, figure.subplots(2, 2, sharey="row"), strict=True):
            for axes, (name, title) in zip(pair, _TITLES.items(), strict=True):
                rows = [row for row in study[name]["results"] if row["shots"] == shots]
                for variant in VARIANTS:
                    line = [row["accuracy"] for row in rows if row["variant"] == variant]
                    control = variant in ("global_uniform", "global_mean")
                    axes.plot(CROPS, line, "--" if control else ".-", label=variant)
                axes.set(title=f"{title}: 5-way {shots}-shot (%)", xlabel="random crops")
                axes.set_xticks(CROPS)
                axes.grid(alpha=0.3)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
