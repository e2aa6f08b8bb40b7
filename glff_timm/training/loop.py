"""The one training loop, for the backbone and for the adapter."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from glff_timm import distributed
from glff_timm.errors import GlffError
from glff_timm.evaluation.accuracy import evaluate_features
from glff_timm.training.optimizer import Optimizer
from glff_timm.training.run import Run
from glff_timm.training.settings import LoopSettings

_SAVE_SECONDS = 60


class Task(nn.Module):
    """What is trained. `forward` takes one item of `updates` and returns its loss."""

    steps_per_epoch: int
    validation_labels: Tensor

    def updates(self, step: int, progress: float) -> Iterator[Any]:
        """This process's input to each update of a step. Draws come from torch's generator."""
        raise NotImplementedError

    def validation_embeddings(self, progress: float) -> Tensor:
        raise NotImplementedError


def validate(embeddings: Tensor, labels: Tensor, settings: LoopSettings) -> dict[str, float]:
    """5-way accuracy at 1 and 5 shots, or as near to that as the classes allow."""
    counts = labels.bincount()
    ways, queries = min(5, len(counts)), min(15, int(counts.min()) - 5)
    return {
        f"val_{shots}_shot": evaluate_features(
            embeddings, labels, ways, shots, queries, settings.val_episodes, settings.seed
        ).accuracy
        for shots in (1, 5)
    }


def merit(scores: dict[str, float]) -> float:
    """The one number by which every choice on the validation classes is made."""
    return (scores["val_1_shot"] + scores["val_5_shot"]) / 2


def _end_epoch(task: Task, settings: LoopSettings, run: Run) -> None:
    task.eval()
    with torch.no_grad():
        embeddings = task.validation_embeddings(run.progress)
    scores = validate(embeddings, task.validation_labels, settings)
    if all(merit(scores) > merit(earlier) for earlier in run.history):
        run.best = {name: value.to("cpu", copy=True) for name, value in task.state_dict().items()}
    row = {"epoch": run.step / task.steps_per_epoch, "seconds": run.seconds}
    loss = {"loss": statistics.fmean(run.losses)} if run.losses else {}
    run.history.append(row | loss | scores)
    run.losses = []


def _step(task: Task, model: nn.Module, optimizer: Optimizer, run: Run) -> float:
    task.train()
    losses = []
    for batch in task.updates(run.step, run.progress):
        loss = model(batch)
        loss.backward()
        optimizer.step(run.progress)
        losses.append(loss.detach())
    # Reading a loss waits for the device, so all the step's work is queued first.
    return statistics.fmean(loss.item() for loss in losses)


def train(
    task: Task, settings: LoopSettings, run: Run, watch: Callable[[Run], None] | None = None
) -> None:
    """Train to the end of `run`, and leave `task` with the weights that validated best.

    Each step's randomness comes from the seed and the step's number, so a resumed run
    ends as an unbroken one does.
    """
    optimizer = Optimizer(task, settings)
    run.restore(task, optimizer)
    model: nn.Module = task
    if distributed.world_size() > 1:
        model = DistributedDataParallel(task, find_unused_parameters=True)
    if not run.history:
        _end_epoch(task, settings, run)
    steps = settings.epochs * task.steps_per_epoch
    saved, clock = run.seconds, time.monotonic()
    while run.step < steps and run.progress < 1:
        torch.manual_seed(np.random.SeedSequence([settings.seed, run.step]).generate_state(1)[0])
        loss = _step(task, model, optimizer, run)
        before, clock = clock, time.monotonic()
        losses, durations = zip(*distributed.gather((loss, clock - before)), strict=True)
        run.step += 1
        run.seconds += max(durations)
        run.losses.append(sum(losses) / len(losses))
        run.progress = max(run.step / steps, run.seconds / (60 * (settings.minutes or math.inf)))
        epoch_ended = run.step % task.steps_per_epoch == 0 or run.progress >= 1
        # Not after every epoch, which on a GPU takes little longer than saving does.
        first_or_last = run.step == task.steps_per_epoch or run.progress >= 1
        saving = first_or_last or run.seconds - saved > _SAVE_SECONDS
        if not math.isfinite(run.losses[-1]) or (
            saving and not all(value.isfinite().all() for value in task.state_dict().values())
        ):
            raise GlffError(
                f"the loss or the weights stopped being finite at step {run.step}. Any state "
                f'saved in "{run.folder}" is from before that. Start again with a lower --lr.'
            )
        if epoch_ended:
            _end_epoch(task, settings, run)
        if saving:
            saved = run.seconds
            if distributed.rank() == 0:
                run.save(task, optimizer)
        if watch:
            watch(run)
    if not steps and distributed.rank() == 0:
        run.save(task, optimizer)
    task.load_state_dict(run.best)
    task.eval()
