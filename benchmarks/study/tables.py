"""The study's tables, as Markdown."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from edge_align.benchmarks.report import markdown_table
from edge_align.benchmarks.results import Run
from edge_align.benchmarks.study import plan, published
from edge_align.benchmarks.study.faces import CHALLENGING, COMMON, MILD_PITCH, TESTS, VALIDATION
from edge_align.benchmarks.study.plan import DOMAINS, LARGE_DOMAINS, Trial
from edge_align.benchmarks.study.scores import FULL, SUBSETS, Scores

Row = list[str]

_KEY = (
    "Cells are the mean inter-pupil error and, in brackets, the share of faces with one over 8. Where there are "
    "several seeds, ± is half their range. Changes are from the base model of seed 0. A subset is the test faces on "
    "which that base LBF fails and the teacher does not. Such faces gain from any retraining, so the control is the "
    "base trained again with other seeds and no new pictures. The base `dsn-slim` is the bundled one. It learnt "
    "from more data than the trees, the pitch pictures among it, so those teach it nothing new."
)


def write_tables(scores: Scores, timings: Sequence[Run]) -> str:
    parts = ["# The study's results", _KEY, published.HOW_THE_DATA_DIFFER]
    for domain in DOMAINS:
        parts += [f"## Adapting to {domain}", markdown_table(_domain_rows(scores, domain))]
    parts += ["## Several domains", "Changes are from each domain's specialist.", markdown_table(_several_rows(scores))]
    note = "Validation faces are the teacher-labelled pictures after the first 450. No base data is used."
    parts += ["## Choosing pictures", note, markdown_table(_choosing_rows(scores))]
    parts += ["## How many pictures", markdown_table(_count_rows(scores))]
    note = "These are from the study's own run. Adapting changes neither size nor speed, unless it denoises."
    parts += ["## Speed", note, markdown_table(_speed_rows(timings))]
    return "\n\n".join(parts) + "\n"


def _error(scores: Scores, trials: Sequence[Trial | None], faces: str) -> str:
    means = scores.means(trials, faces)
    return f"{means.mean():.2f}" + (f" ±{np.ptp(means) / 2:.2f}" if len(means) > 1 else "")


def _cell(scores: Scores, trials: Sequence[Trial | None], faces: str) -> str:
    return f"{_error(scores, trials, faces)} ({scores.failures(trials, faces):.0f}%)" if scores.count(faces) else ""


def _published(figures: published.Figures, kind: str, pictures: int | None) -> str:
    if pictures is None or pictures not in figures.get(kind, {}):
        return ""
    error, failures = figures[kind][pictures]
    return f"{error}" + ("" if failures is None else f" ({failures:g}%)")


def _domain_rows(scores: Scores, domain: str) -> Iterator[Row]:
    whole, subset = TESTS[domain], SUBSETS[domain]
    mild = [MILD_PITCH] if domain == "pitch" else []

    def row(name: str, kind: str, trials: list[Trial], pictures: int | None) -> Row:
        def cell(faces: str) -> str:
            return _cell(scores, trials or [None], faces)

        def change(faces: str, digits: int = 0) -> str:
            changed = trials and trials != [Trial(kind)] and scores.count(faces)
            return f"{scores.change(trials, faces):+.{digits}%}" if changed else ""

        theirs = _published(published.ON_SUBSETS.get(domain, {}), kind, pictures)
        on_domain = [cell(whole), change(whole), cell(subset), change(subset), theirs, *map(cell, mild)]
        on_300w = [*map(cell, (COMMON, CHALLENGING, FULL)), change(FULL, 1)]
        return [name, *on_domain, *on_300w, _published(published.ON_FULL, kind, pictures if theirs else None)]

    def named(faces: str) -> str:
        return f"{faces.removeprefix('domains/').removeprefix('300w/')} ({scores.count(faces)})"

    on_domain = [named(whole), "Change", f"Subset ({scores.count(subset)})", "Change", "Published", *map(named, mild)]
    yield ["Model", *on_domain, *map(named, (COMMON, CHALLENGING, FULL)), "Change", "Published"]
    yield row("Teacher", published.TEACHER, [], 0)
    for kind in scores.kinds:
        yield row(f"**`{kind}` base**", kind, [Trial(kind)], 0)
        if controls := scores.seeds_of(Trial(kind))[1:]:
            yield row("Control", kind, controls, None)
        for denoise, with_base, pictures in product((False, True), (True, False), plan.PUBLISHED_PICTURES):
            if trials := scores.seeds_of(Trial(kind, (domain,), pictures, with_base, denoise=denoise)):
                name = f"+{pictures if domain in LARGE_DOMAINS else 'all'}, {'with' if with_base else 'no'} base data"
                yield row(name + ", `--denoise`" * denoise, kind, trials, pictures if with_base else None)


def _several_rows(scores: Scores) -> Iterator[Row]:
    yield ["Model", "Adapted", *DOMAINS, "300W full", "Change from base"]
    ways = {"at once, with base data": (True, False), "at once": (False, False), "in that order": (False, True)}
    for kind, (name, (with_base, in_turn)) in product(scores.kinds, ways.items()):
        if (trial := Trial(kind, DOMAINS, with_base=with_base, in_turn=in_turn)) in scores:
            cells = []
            for domain, faces in TESTS.items():
                own = scores.means([trial], faces)[0]
                specialist = scores.means(scores.seeds_of(Trial(kind, (domain,), with_base=with_base)), faces).mean()
                cells.append(f"{own:.2f} ({own / specialist - 1:+.0%})")
            yield [f"`{kind}`", name, *cells, _error(scores, [trial], FULL), f"{scores.change([trial], FULL):+.1%}"]


def _choosing_rows(scores: Scores) -> Iterator[Row]:
    sets = [(domain, faces[domain]) for domain in LARGE_DOMAINS for faces in (VALIDATION, TESTS)]
    names = (faces.removeprefix("domains/") if faces in TESTS.values() else f"{at}, validation" for at, faces in sets)
    yield [f"`{plan.CHOOSING_KIND}` learns from", *names]
    ways = {plan.RANDOM: "at random", plan.HARDEST: "on which it disagrees most"}
    choices = [(pictures, choice, how) for pictures in plan.CHOSEN_PICTURES for choice, how in ways.items()]
    choices += [(plan.POOL, plan.RANDOM, "alike"), (plan.POOL, plan.FIRST, "weighted by disagreement")]
    for pictures, choice, how in choices:
        trials = {
            domain: scores.seeds_of(Trial(plan.CHOOSING_KIND, (domain,), pictures, choice=choice))
            for domain in LARGE_DOMAINS
        }
        yield [f"{pictures} {how}", *(_error(scores, trials[domain], faces) for domain, faces in sets)]


def _count_rows(scores: Scores) -> Iterator[Row]:
    counts = (*plan.FEW_PICTURES, *plan.PUBLISHED_PICTURES)
    yield ["No base data; whole test set", "0", *map(str, counts)]
    for kind, domain in product(scores.kinds, LARGE_DOMAINS):
        if kind in plan.TREE_KINDS:
            trials = [[Trial(kind)], *(scores.seeds_of(Trial(kind, (domain,), count)) for count in counts)]
            yield [f"`{kind}`, {domain}", *(_error(scores, each, TESTS[domain]) for each in trials)]


def _speed_rows(timings: Sequence[Run]) -> Iterator[Row]:
    yield ["Model", *(f"{run.cpu}: {run.unit}" for run in timings), "Published: i7, ms", "Published: Cortex-A9, ms"]
    for kind in dict.fromkeys(row.model for run in timings for row in run.rows):
        # The first row of a model is Python's, where there is one.
        medians = [next((f"{row.median:,.0f}" for row in run.rows if row.model == kind), "") for run in timings]
        yield [f"`{kind}`", *medians, *published.MILLISECONDS.get(kind, ("", ""))]
