"""The optimisers, behind one interface, with state that is nothing but named tensors."""

from itertools import groupby

import torch
from torch import Tensor

from edge_align.training.networks.base import Network, has_bfloat16
from edge_align.training.networks.muon import MOMENTUM, orthogonal_step

_LOOKAHEAD_STEPS, _LOOKAHEAD_SHARE = 6, 0.5
_FEWEST_INPUTS = 33  # Muon suits the hidden layers, not one that reads pixels.


class Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al., 2024). PyTorch's own always works in bfloat16, which on a processor
    without it takes three quarters of a training step.
    """

    def __init__(self, matrices: list[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0, "weight_decay": weight_decay})

    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in (each for each in group["params"] if each.grad is not None):
            if not self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum_buffer"]
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(orthogonal_step(ahead.bfloat16() if has_bfloat16(ahead) else ahead), alpha=group["lr"])


class Optimiser:
    """`muon` is Muon for the network's `hidden_layers` and Adam for the rest. `ranger` is RAdam with Lookahead."""

    def __init__(self, network: Network, name: str, weight_decay: float = 0.03) -> None:
        """`weight_decay` is for the layers that Muon trains."""
        declared = {each for layer in network.hidden_layers for each in network.get_submodule(layer).parameters()}
        hidden, others = list[Tensor](), list[Tensor]()
        for each in (each for each in network.parameters() if each.requires_grad):
            suits_muon = each in declared and each.ndim > 1 and each[0].numel() >= _FEWEST_INPUTS
            (hidden if name == "muon" and suits_muon else others).append(each)
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._matrices = [(each, _as_matrix(each.detach())) for each in hidden]
        self._slow = [(each, each.detach().clone()) for each in others] if name == "ranger" else []
        shares: dict[Tensor, float] = {
            each: share
            for layer, share in network.rate_shares.items()
            for each in network.get_submodule(layer).parameters()
        }
        groups = [
            {"params": list(some), "share": share} for share, some in groupby(others, lambda each: shares.get(each, 1))
        ]
        self._optimisers: list[torch.optim.Optimizer] = []
        if name == "ranger":
            self._optimisers.append(torch.optim.RAdam(groups, betas=(0.95, 0.999), eps=1e-5))
        elif others:
            self._optimisers.append(torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True))
        if hidden:
            self._optimisers.append(Muon([matrix for _, matrix in self._matrices], weight_decay))

    @torch.no_grad()
    def step(self, rate: float, count: int) -> None:
        """`count` steps have been taken before this one."""
        for parameter, matrix in self._matrices:
            matrix.grad = None if parameter.grad is None else _as_matrix(parameter.grad)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group.get("share", 1)
            optimiser.step()
        if (count + 1) % _LOOKAHEAD_STEPS == 0:
            for fast, slow in self._slow:
                fast.copy_(slow.lerp_(fast, _LOOKAHEAD_SHARE))

    def state(self) -> dict[str, Tensor]:
        state = {f"slow.{index}.value": slow for index, (_, slow) in enumerate(self._slow)}
        for number, optimiser in enumerate(self._optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                state |= {f"{number}.{index}.{name}": value for name, value in values.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        saved = [optimiser.state_dict() for optimiser in self._optimisers]
        for key, value in state.items():
            owner, index, name = key.split(".")
            if owner == "slow":
                self._slow[int(index)][1].copy_(value)
            else:
                saved[int(owner)]["state"].setdefault(int(index), {})[name] = value
        for optimiser, each in zip(self._optimisers, saved, strict=True):
            optimiser.load_state_dict(each)


def _as_matrix(weights: Tensor) -> Tensor:
    """The result shares the weights' storage, as convolutions are kept channels-last."""
    return weights.permute(0, 2, 3, 1).view(len(weights), -1) if weights.ndim == 4 else weights
