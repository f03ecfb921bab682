"""The one training loop, for every network, on a CPU or a GPU. It needs PyTorch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader

from edge_align.errors import EdgeAlignError
from edge_align.parallel import thread_count
from edge_align.progress import progress
from edge_align.training.checkpoint import Checkpoint
from edge_align.training.networks.base import Network, Tensors
from edge_align.training.networks.optimisers import Optimiser

_OPTIMISER = "optimiser."  # The prefix of its state in a checkpoint.
_WARM_UP = 200  # Steps.
_EARLY_STEPS, _EARLY_INTERVAL = 600, 10  # Early layers learn in each of the first steps, and then in one of so many.
_ENDING = 0.06  # The share of the steps, at the end, that may have samples of their own.
Draw = Callable[[int, Sequence[int]], NamedTuple]


@dataclass(frozen=True)
class Schedule:
    samples: int
    batch: int
    optimiser: str
    rate: float
    decay: float  # The share of the run, at its end, over which the rate falls to nothing.
    frozen: tuple[str, ...] = ()  # Parts of the network that do not learn.

    @property
    def steps(self) -> int:
        return max(round(self.samples / self.batch), 2)

    def rate_at(self, step: int) -> float:
        rising = min((step + 1) / min(_WARM_UP, self.steps / 10), 1)
        left = min((1 - step / self.steps) / self.decay, 1)
        return self.rate * rising * (math.sin(math.pi / 2 * left) ** 2 if self.optimiser == "ranger" else left)


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError):
        raise EdgeAlignError(f"PyTorch has no device {name!r} here. Try --device cpu.") from None
    return device


def fit(
    network: Network,
    draw: Draw,
    schedule: Schedule,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    draw_ending: Draw | None = None,
) -> None:
    """Train `network`, and leave it on the CPU in evaluation mode.

    `draw(count, seed)` returns arrays: (count, side, side) `pixels`, and the targets that the losses read by name.
    `draw_ending` takes its place in the last steps.
    Each step's samples and dropout follow from the seed and its number, so a resumed run equals an unbroken one.
    """
    network.to(device).train()
    _freeze(network, schedule.frozen)
    optimiser = Optimiser(network, schedule.optimiser)
    first = _restore(checkpoint, network, optimiser) if checkpoint else 0
    if first > schedule.steps:
        raise EdgeAlignError(
            f"the checkpoint is at step {first:,}, past this run's {schedule.steps:,}. Give a higher --effort."
        )
    steps, on_gpu, early = range(first, schedule.steps), device.type == "cuda", _early_parameters(network)
    batches: DataLoader = DataLoader(
        steps,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=partial(_batch, draw, draw_ending or draw, schedule, seed),
        num_workers=thread_count() - 1 if on_gpu else 0,  # A GPU learns faster than one core can augment.
        pin_memory=on_gpu,
    )
    for step, batch in zip(progress(steps, "Training"), batches, strict=True):
        torch.manual_seed(hash((seed, step)))
        targets = {name: each.to(device, non_blocking=True) for name, each in batch.items()}
        inputs = targets.pop("pixels")[:, None].float()
        network.zero_grad()
        for each in early:
            each.requires_grad_(step < _EARLY_STEPS or step % _EARLY_INTERVAL == 0)
        loss = network.loss(inputs, targets, step / schedule.steps)
        if not loss.isfinite():
            raise EdgeAlignError(f"training diverged at step {step:,}. Try a lower --rate.")
        loss.backward()
        optimiser.step(schedule.rate_at(step), step)
        if checkpoint and (checkpoint.due or step + 1 == schedule.steps):
            state = network.state_dict() | {_OPTIMISER + key: value for key, value in optimiser.state().items()}
            checkpoint.save({key: value.cpu().contiguous().numpy() for key, value in state.items()}, step + 1)
    network.cpu().eval()


def _batch(draw: Draw, draw_ending: Draw, schedule: Schedule, seed: int, step: Any) -> Tensors:
    batch = (draw if step < schedule.steps * (1 - _ENDING) else draw_ending)(schedule.batch, (seed, step))
    return {name: torch.from_numpy(each) for name, each in batch._asdict().items()}


def _early_parameters(network: Network) -> list[torch.Tensor]:
    """Return those of every part's `early_layers`, unless nothing else learns."""
    parts = (part for part in network.modules() if isinstance(part, Network))
    early = {each for part in parts for name in part.early_layers for each in part.get_submodule(name).parameters()}
    learning = {each for each in network.parameters() if each.requires_grad}
    return list(early & learning) if learning - early else []


def _restore(checkpoint: Checkpoint, network: Network, optimiser: Optimiser) -> int:
    """Load the saved state, if there is any, and return the number of steps that are done."""
    arrays, step = checkpoint.load()
    if tensors := {key: torch.tensor(value) for key, value in arrays.items()}:
        if network.state_dict().keys() - tensors.keys():
            raise EdgeAlignError(
                "the checkpoint is of a network with other layers. Choose another --out to start afresh."
            )
        network.load_state_dict({key: tensors.pop(key) for key in network.state_dict()})
        optimiser.restore({key.removeprefix(_OPTIMISER): value for key, value in tensors.items()})
    return step


def _freeze(network: Network, names: tuple[str, ...]) -> None:
    known = dict(network.named_modules()) | dict(network.named_parameters())
    for name in names:
        if not name or name not in known:
            children = ", ".join(child for child, _ in network.named_children())
            raise EdgeAlignError(f"the network has no part {name!r} to freeze. Its main parts are {children}.")
        part = known[name].requires_grad_(False)
        if isinstance(part, torch.nn.Module):
            part.eval()
    if not any(each.requires_grad for each in network.parameters()):
        raise EdgeAlignError("every part of the network is frozen. Leave one to learn.")
