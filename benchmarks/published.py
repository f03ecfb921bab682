"""Training each published network until it stops gaining on the validation faces."""

import json
from pathlib import Path

from edge_align.benchmarks.published.splits import make_splits
from edge_align.evaluation.evaluating import evaluate_model
from edge_align.files import write_atomically
from edge_align.runtime.loading import load
from edge_align.training.networks.recipes import NetworkOptions, checkpoint_path
from edge_align.training.training import train_model

FIRST_EFFORTS = {"dsn": 1.4, "dsn-stn": 0.7, "dsn-cascade": 0.35}
_LEAST_GAIN = 0.01  # Of the validation error, for twice the samples.
_CREDIT = (
    "Faces of 300W's training set (AFW, LFPW, HELEN), with the iBUG group's points",
    "7,813 model-labelled faces from Faces in the Wild (Berg et al.)",
)


def train_all(data: Path, out: Path) -> None:
    """Leaves each kind's best model as `out/best/KIND.eam`. Stopped at any time, it resumes."""
    make_splits(data, out / "data")
    for kind, effort in FIRST_EFFORTS.items():
        record = out / f"{kind}.json"
        errors: dict[str, float] = json.loads(record.read_text()) if record.exists() else {}
        while still_gaining(list(errors.values())):
            # Each leg goes on from the last one's checkpoint, with a schedule twice as long.
            leg = effort * 2 ** len(errors)
            error = _train_leg(kind, leg, out)
            if all(error < earlier for earlier in errors.values()):
                write_atomically(out / f"best/{kind}.eam", (out / f"{kind}.eam").read_bytes())
            errors[f"{leg:g}"] = error
            write_atomically(record, json.dumps(errors).encode())
            print(f"{kind} at effort {leg:g}: validation error {error:.3f}", flush=True)


def still_gaining(errors: list[float]) -> bool:
    return len(errors) < 2 or errors[-1] < (1 - _LEAST_GAIN) * errors[-2]


def _train_leg(kind: str, effort: float, out: Path) -> float:
    model = out / f"{kind}.eam"
    options = NetworkOptions(
        start=() if kind == "dsn" else (str(checkpoint_path(out.resolve() / "dsn.eam")),),
        freeze=("regressor",) if kind == "dsn-cascade" else (),
        resume=checkpoint_path(model).exists(),
    )
    sources = [*[out / "data/300w-train"] * 3, out / "data/wild"]
    train_model(kind, sources, model, effort, kind, credit=_CREDIT, options=options)
    (score,) = evaluate_model(load(model), [out / "data/validation"]).sets.values()
    return score.error["inter-ocular"]
