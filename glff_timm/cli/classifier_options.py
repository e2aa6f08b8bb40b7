"""The options of every command that uses a saved classifier."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm.classifier.few_shot import FewShotClassifier
from glff_timm.encoding.options import Device


@dataclass(frozen=True, kw_only=True)
class WithClassifier(Device):
    classifier: tyro.conf.Positional[Path]
    """A file from glff fit."""

    def load(self) -> FewShotClassifier:
        return FewShotClassifier.load(self.classifier, precision=self.precision, device=self.device)
