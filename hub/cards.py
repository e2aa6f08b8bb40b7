"""Model cards, from a model's config and its results file."""

import json
from typing import Any

_DATA = {
    "fc100": "FC100 (Oreshkin et al. 2018), from CIFAR-100 (Krizhevsky 2009)",
    "cifar_fs": "CIFAR-FS (Bertinetto et al. 2019), from CIFAR-100 (Krizhevsky 2009)",
    "mini_imagenet": "mini-ImageNet (Vinyals et al. 2016; Ravi and Larochelle 2017)",
    "tiered_imagenet": "tiered-ImageNet (Ren et al. 2018)",
}
_IMAGENET_TERMS = " ImageNet's images are for non-commercial research and education."


def _accuracy(results: dict[str, Any] | None, fused: bool) -> str:
    if not results:
        return "Not measured."
    variant = "global_local" if fused else "global"
    rows = [row for row in results["results"] if row["variant"] == variant]
    how = "" if fused else " Features were centred on the base mean and scaled to unit length."
    lines = [
        f"{results['data']['name']} {results['data']['split']} classes, "
        f"{results['settings']['episodes']:,} episodes, with 95% intervals.{how}\n",
        "| Task | Accuracy (%) |\n|---|---|",
        *("| {ways}-way {shots}-shot | {accuracy:.2f} ± {ci95:.2f} |".format(**r) for r in rows),
    ]
    return "\n".join(lines)


def model_card(repo: str, config: dict[str, Any], results: dict[str, Any] | None) -> str:
    fused = config["architecture"].startswith("glff")
    recipes = {stage: config[stage] for stage in ("pretrain", "adapt") if stage in config}
    dataset = next((recipe["dataset"] for recipe in recipes.values()), "not recorded")
    terms = _IMAGENET_TERMS if "imagenet" in dataset else ""
    what = "Global-Local Feature Fusion on a frozen backbone" if fused else "A ResNet-12 backbone"
    return f"""---
library_name: timm
pipeline_tag: image-feature-extraction
tags: [timm, few-shot, glff]
---
# {repo.partition("/")[2]}

{what}, for few-shot image classification. It needs the `glff-timm` package.

```python
import timm, glff_timm

model = timm.create_model("hf-hub:{repo}", pretrained=True, num_classes=0).eval()
```

## Training data
The base classes of {_DATA.get(dataset, dataset)}.{terms}

## Recipe
```json
{json.dumps(recipes, indent=2)}
```

## Accuracy
{_accuracy(results, fused)}

## Limits
It takes {config["pretrained_cfg"]["input_size"][-1]} px input, and has seen only the data above.
Expect less on images unlike those.

## Citation
The method is from Zhang, Yang, Cheng, Cheng and Lin, "Few-Shot Image Classification Algorithm
Based on Global-Local Feature Fusion", AI 6(10):265, 2025. These weights are not the authors'.
"""
