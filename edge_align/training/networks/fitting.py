"""The one training loop, for every network, on a CPU or a GPU. It needs PyTorch."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.progress import progress
from edge_align.training.networks.optimisers import Optimiser
from edge_align.training.networks.parts import Network

CHECKPOINT_SECONDS = 60
_WARM_UP = 200  # Steps.


class Batch(Protocol):
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a network's `loss` takes."""


@dataclass(frozen=True)
class Schedule:
    samples: int
    batch: int
    optimiser: str
    rate: float
    decay: float  # The share of the run, at its end, over which the rate falls to nothing.
    frozen: tuple[str, ...] = ()  # Parts of the network that do not learn.
    weight_decay: float = 0.03  # Of the layers that Muon trains.

    @property
    def steps(self) -> int:
        return max(round(self.samples / self.batch), 2)

    def rate_at(self, step: int) -> float:
        rising = min((step + 1) / min(_WARM_UP, self.steps / 10), 1)
        left = min((1 - step / self.steps) / self.decay, 1)
        return self.rate * rising * (math.sin(math.pi / 2 * left) ** 2 if self.optimiser == "ranger" else left)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # What a run must share with the one it resumes.

    def write(self, network: Network, optimiser: Optimiser, step: int) -> None:
        tensors = network.state_dict() | {f"optimiser.{key}": value for key, value in optimiser.state().items()}
        content = save(
            {key: value.cpu().contiguous() for key, value in tensors.items()}, {"run": self.run, "step": str(step)}
        )
        write_atomically(self.path, content)

    def restore(self, network: Network, optimiser: Optimiser) -> int:
        """The step that it was written before."""
        tensors, facts = read_tensors(self.path)
        if facts.get("run") != self.run:
            raise EdgeAlignError(
                f"{self.path} is from another run ({facts.get('run')}), not this one ({self.run}). "
                "Repeat that run's command, or choose another --out."
            )
        network.load_state_dict({key: tensors.pop(key) for key in network.state_dict()})
        optimiser.restore({key.removeprefix("optimiser."): value for key, value in tensors.items()})
        return int(facts["step"])


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as stored:
            return {key: stored.get_tensor(key) for key in stored.keys()}, stored.metadata() or {}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise EdgeAlignError(f"{path} cannot be read as safetensors ({error}).") from None


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError):
        raise EdgeAlignError(f"PyTorch has no device {name!r} here. Try --device cpu.") from None
    return device


def fit(
    network: Network,
    draw: Callable[[int, Sequence[int]], Batch],
    schedule: Schedule,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    after_step: Callable[[float], None] | None = None,
) -> None:
    """Each step's views and dropout follow from the seed and its number, so a resumed run is the unbroken one."""
    network.to(device).train()
    _freeze(network, schedule.frozen)
    optimiser = Optimiser(network, schedule.optimiser, schedule.weight_decay)
    first = checkpoint.restore(network, optimiser) if checkpoint and checkpoint.path.exists() else 0
    saved_at = time.monotonic()
    for step in progress(range(first, schedule.steps), "Training"):
        drawn = draw(schedule.batch, (seed, step))
        torch.manual_seed(hash((seed, step)))
        views, truth, lost = (torch.from_numpy(each).to(device) for each in drawn.arrays())
        network.zero_grad()
        loss = network.loss(views, truth, lost, step / schedule.steps)
        if not loss.isfinite():
            raise EdgeAlignError(f"training diverged at step {step:,}. Try a lower --rate.")
        loss.backward()
        optimiser.step(schedule.rate_at(step), step)
        if after_step:
            after_step(schedule.rate_at(step))
        if checkpoint and (time.monotonic() - saved_at >= CHECKPOINT_SECONDS or step + 1 == schedule.steps):
            checkpoint.write(network, optimiser, step + 1)
            saved_at = time.monotonic()
    network.cpu().eval()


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
