"""Global-Local Feature Fusion (Zhang et al. 2025) around a backbone."""

from typing import Any, Self

import torch
from timm.layers import create_classifier
from torch import Tensor, nn

from glff_timm.models.fusion import Fusion
from glff_timm.models.views import Views

NUM_VIEWS = 10


def backbone_config(backbone: nn.Module, view_size: int | None = None) -> dict[str, Any]:
    """The input that a wrapper takes: the backbone's statistics, at twice the size of a view."""
    cfg = getattr(backbone, "pretrained_cfg", {})
    size = view_size or cfg.get("input_size", (3, 224, 224))[-1]
    convs = cfg.get("first_conv") or ()
    return {
        **{name: cfg[name] for name in ("mean", "std", "license") if name in cfg},
        "input_size": (getattr(backbone, "in_chans", 3), 2 * size, 2 * size),
        "crop_mode": "squash",
        "crop_pct": 1.0,
        "interpolation": "bicubic",
        "first_conv": tuple(
            f"backbone.{c}" for c in ([convs] if isinstance(convs, str) else convs)
        ),
    }


class GlobalLocalFusion(nn.Module):
    """Encodes an image and crops of it with one backbone, and fuses the features.

    Args:
        backbone: Maps (batch, channels, size, size) to (batch, dim). A timm model is made with
            `num_classes=0`.
        num_views: Crops of each image, besides the whole.
        view_size: Side of a view. By default, the backbone's own input size.
        dim: Width of the backbone's output, if it is not a timm model.
        normalize: Centre each half and scale it to unit length. The paper does not.
        global_pool: "avg" over the attention's outputs, or "sum" as in the paper.
        freeze_backbone: Give the backbone no gradients, and keep it in eval.
    """

    def __init__(
        self,
        backbone: nn.Module,
        num_views: int = NUM_VIEWS,
        view_size: int | None = None,
        dim: int | None = None,
        normalize: bool = True,
        freeze_backbone: bool = True,
        num_classes: int = 0,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
    ) -> None:
        super().__init__()
        dim = dim or getattr(backbone, "head_hidden_size", None)
        if dim is None:
            raise ValueError("the backbone does not state its width. Pass dim=.")
        if getattr(backbone, "num_classes", 0):
            raise ValueError("the backbone has a classifier. Make it with num_classes=0.")
        like = next(backbone.parameters(), torch.empty(0))
        self.pretrained_cfg = self.default_cfg = backbone_config(backbone, view_size)
        self.in_chans, _, doubled = self.pretrained_cfg["input_size"]
        self.num_features = self.head_hidden_size = 2 * dim
        self.freeze_backbone = freeze_backbone
        self.views = Views(num_views, doubled // 2, like.device)
        self.backbone = backbone
        self.fusion = Fusion(dim, normalize, global_pool, device=like.device, dtype=like.dtype)
        self.head_drop = nn.Dropout(drop_rate)
        self.reset_classifier(num_classes)
        if freeze_backbone:
            backbone.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.freeze_backbone)
        return self

    @torch.jit.ignore
    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        return {"backbone": r"^backbone\.", "fusion": r"^fusion\."}

    @torch.jit.ignore
    def no_weight_decay(self) -> set[str]:
        return {f"backbone.{name}" for name in getattr(self.backbone, "no_weight_decay", set)()}

    @torch.jit.ignore
    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.backbone.set_grad_checkpointing(enable)  # type: ignore[operator]

    @torch.jit.ignore
    def get_classifier(self) -> nn.Module:
        return self.head

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        if global_pool is not None:
            self.fusion.set_pool(global_pool)
        self.num_classes, self.global_pool = num_classes, self.fusion.pool
        _, head = create_classifier(self.num_features, num_classes)
        self.head = head.to(self.fusion.means).train(self.training)

    def view_features(self, x: Tensor) -> Tensor:
        """(batch, channels, height, width) to (batch, 1 + views, dim), the whole image first."""
        views = self.views(x)
        return self.backbone(views.flatten(0, 1)).unflatten(0, (-1, self.views.count + 1))

    def forward_features(self, x: Tensor) -> Tensor:
        return self.fusion(self.view_features(x))

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.head_drop(x)
        return x if pre_logits else self.head(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))
