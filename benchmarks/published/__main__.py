"""python -m edge_align.benchmarks.published train DATA OUT, or measure DATA MODEL..."""

from pathlib import Path

import typer

from edge_align.benchmarks.published.measuring import table
from edge_align.benchmarks.published.training import train_all
from edge_align.training.allocator import keep_freed_memory

app = typer.Typer(add_completion=False)


@app.command()
def train(data: Path, out: Path) -> None:
    """Train dsn, dsn-stn and dsn-cascade until they stop gaining on validation faces. Run it again to resume."""
    keep_freed_memory()
    train_all(data, out)


@app.command()
def measure(data: Path, models: list[str]) -> None:
    """Print each model's error on 300W, upright and rolled, and its time."""
    for row in table(data, models):
        print(row, flush=True)


if __name__ == "__main__":
    app()
