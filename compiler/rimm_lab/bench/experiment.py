"""Has `rimmd` time Bins, on a node or with the hosted Inspector."""

from pathlib import Path

from rimm_lab.bench.figures import BenchFigures
from rimm_lab.rimmd import Progress, ask_rimmd

PACK = Path(__file__).with_name("bench.rimm")


def measure(bundle: Path, workload: Path, progress: Progress, **options: object) -> BenchFigures:
    """`bundle` is `PACK`, compiled. `options` are those of `rimmd bench`."""
    answer = ask_rimmd("bench", bundle, workload=workload, progress=progress, **options)
    return BenchFigures.model_validate(answer.document)
