"""What the studies share: how much they score, and where they keep their training runs."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from report.cells import SHOTS

from glff_timm.data.datasets import Dataset
from glff_timm.evaluation.harness import Evaluation, evaluate
from glff_timm.training.adapt import Adaptation, adapt
from glff_timm.training.pretrain import Pretraining, pretrain
from glff_timm.training.settings import AdaptRecipe, PretrainRecipe

# The first two are the pair whose difference is what attention adds.
VARIANTS = ("global_uniform", "global_local", "global_mean", "global", "local", "local_fusion")


@dataclass(frozen=True)
class Protocol:
    runs: Path = Path("runs/paper")
    """Where training runs are kept. A stopped one resumes."""
    images_per_class: int | None = 100
    """Test images of each class in a study. Tables 2 and 3 use them all."""
    episodes: int = Evaluation.episodes
    """Episodes for each figure."""
    compile: bool = False
    """Train backbones with torch.compile."""

    def capped(self, most: int) -> Protocol:
        return replace(self, images_per_class=min(most, self.images_per_class or most))

    @property
    def whole(self) -> Protocol:
        return replace(self, images_per_class=None)

    def evaluation(self, dataset: Dataset, model: str, **others: Any) -> Evaluation:
        shared = {"images_per_class": self.images_per_class, "episodes": self.episodes}
        return Evaluation(**asdict(dataset), model=model, shots=SHOTS, **shared, **others)

    def score(self, dataset: Dataset, model: str, **others: Any) -> dict[str, Any]:
        """What `glff evaluate --json` writes for every variant, with names in place of paths."""
        summary = evaluate(self.evaluation(dataset, model, variants=VARIANTS, **others)).summary
        summary["settings"]["dataset"] = dataset.name
        summary["model"]["name"] = summary["settings"]["model"] = Path(model).name
        return summary

    def pretrained(self, name: str, dataset: Dataset, recipe: PretrainRecipe) -> dict[str, Any]:
        """Train a backbone in the run of this name, and return its log."""
        others = {"output": self.runs / name, "compile": self.compile}
        run = pretrain(Pretraining(**asdict(dataset), **asdict(recipe), **others))
        return {"run": run.identity, "epochs": run.history}

    def adapted(self, name: str, dataset: Dataset, recipe: AdaptRecipe, model: str) -> str:
        """Fit a fusion in the run of this name, and return its folder."""
        settings = Adaptation(
            **asdict(dataset), **asdict(recipe), model=model, output=self.runs / name
        )
        return str(adapt(settings).folder)
