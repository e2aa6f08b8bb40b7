"""The networks, and their registration with timm."""

from glff_timm.models import registry
from glff_timm.models.global_local import GlobalLocalFusion
from glff_timm.models.resnet12 import ResNet12

__all__ = ["GlobalLocalFusion", "ResNet12", "registry"]
