"""One weights file for backbone and wrapper, and never a partial load.

timm loads non-strictly whenever `num_classes` differs from the config's, so keys are checked here.
"""

from torch import Tensor, nn

_WRAPPER_ONLY = ("views.", "fusion.", "head.")


def _checked(state: dict[str, Tensor], model: nn.Module, head: str) -> dict[str, Tensor]:
    wanted = model.state_dict().keys()
    for problem, keys in (("lacks", wanted - state.keys()), ("has unknown", state.keys() - wanted)):
        wrong = sorted(key for key in keys if not key.startswith(head))
        if wrong := [key for key in wrong if not key.endswith("num_batches_tracked")]:
            raise ValueError(
                f"the checkpoint does not fit {type(model).__name__}: it {problem} "
                f'"{wrong[0]}" ({len(wrong)} such tensors). Use weights made for this model.'
            )
    return state


def backbone_state(state: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    if any(key.startswith("backbone.") for key in state):
        state = {
            key.removeprefix("backbone."): value
            for key, value in state.items()
            if not key.startswith(_WRAPPER_ONLY)
        }
    return _checked(state, model, "head.fc.")


def wrapper_state(state: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Leave out the base-class classifier, which is there for the backbone alone."""
    kept = {key: value for key, value in state.items() if not key.startswith("backbone.head.fc.")}
    own = model.state_dict()
    kept |= {key: value for key, value in state.items() if key in own}
    return _checked(kept, model, "head.")
