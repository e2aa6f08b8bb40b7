"""Few-shot image classification by Global-Local Feature Fusion.

Importing this package registers its models with timm.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glff_timm.errors import GlffError
from glff_timm.models import GlobalLocalFusion, ResNet12

if TYPE_CHECKING:
    from glff_timm.classifier.few_shot import FewShotClassifier
    from glff_timm.encoding.encoder import Encoder
    from glff_timm.evaluation.accuracy import evaluate_features

__all__ = [
    "Encoder",
    "FewShotClassifier",
    "GlffError",
    "GlobalLocalFusion",
    "ResNet12",
    "evaluate_features",
]

# Imported on first use, so that registering the models costs little more than importing timm.
_LAZY = {
    "Encoder": "encoding.encoder",
    "FewShotClassifier": "classifier.few_shot",
    "evaluate_features": "evaluation.accuracy",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
