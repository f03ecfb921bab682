"""The optimisers, behind one interface, with state that is nothing but named tensors."""

import torch
from torch import Tensor, nn

from edge_align.training.networks.parts import has_bfloat16

_LOOKAHEAD_STEPS, _LOOKAHEAD_SHARE = 6, 0.5
_FEWEST_INPUTS = 33  # Muon suits the hidden layers, not one that reads pixels.
_MOMENTUM, _QUINTIC, _ITERATIONS = 0.95, (3.4445, -4.775, 2.0315), 5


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
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            as_large_as_adams = 0.2 * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(_orthogonal(ahead), alpha=group["lr"] * as_large_as_adams)


def _orthogonal(matrix: Tensor) -> Tensor:
    """With every singular value brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    wide = (matrix / (matrix.norm() + 1e-7)).to(torch.bfloat16 if has_bfloat16(matrix) else torch.float32)
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = wide @ wide.T
        wide = wide.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide


class Optimiser:
    """`muon` is Muon for hidden layers and Adam for the rest. `ranger` is RAdam with Lookahead."""

    def __init__(self, network: nn.Module, name: str, weight_decay: float) -> None:
        learning = {key: each for key, each in network.named_parameters() if each.requires_grad}
        hidden = {
            key: each
            for key, each in learning.items()
            if name == "muon" and "body" in key and each.ndim > 1 and each[0].numel() >= _FEWEST_INPUTS
        }
        others = [each for key, each in learning.items() if key not in hidden]
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._matrices = [(each, _as_matrix(each.detach())) for each in hidden.values()]
        self._slow = [(each, each.detach().clone()) for each in others] if name == "ranger" else []
        self._parts: list[torch.optim.Optimizer] = []
        if name == "ranger":
            self._parts.append(torch.optim.RAdam(others, betas=(0.95, 0.999), eps=1e-5))
        elif others:
            self._parts.append(torch.optim.Adam(others, betas=(0.9, 0.98), fused=True))
        if hidden:
            matrices = [matrix for _, matrix in self._matrices]
            self._parts.append(Muon(matrices, weight_decay))

    @torch.no_grad()
    def step(self, rate: float, count: int) -> None:
        """`count` steps have been taken before this one."""
        for parameter, matrix in self._matrices:
            matrix.grad = None if parameter.grad is None else _as_matrix(parameter.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = rate
            part.step()
        if (count + 1) % _LOOKAHEAD_STEPS == 0:
            for fast, slow in self._slow:
                fast.copy_(slow.lerp_(fast, _LOOKAHEAD_SHARE))

    def state(self) -> dict[str, Tensor]:
        state = {f"slow.{index}.value": slow for index, (_, slow) in enumerate(self._slow)}
        for number, part in enumerate(self._parts):
            for index, values in part.state_dict()["state"].items():
                state |= {f"{number}.{index}.{name}": value for name, value in values.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        saved = [part.state_dict() for part in self._parts]
        for key, value in state.items():
            owner, index, name = key.split(".")
            if owner == "slow":
                self._slow[int(index)][1].copy_(value)
            else:
                saved[int(owner)]["state"].setdefault(int(index), {})[name] = value
        for part, each in zip(self._parts, saved, strict=True):
            part.load_state_dict(each)


def _as_matrix(weights: Tensor) -> Tensor:
    """A view, as convolutions are kept channels-last."""
    return weights.permute(0, 2, 3, 1).view(len(weights), -1) if weights.ndim == 4 else weights
