"""Each benchmark's rules and figures, behind the one interface of `Benchmark`."""

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.evaluation.benchmarks.interface import Benchmark
from grae3dmot.evaluation.benchmarks.kitti import KittiBenchmark
from grae3dmot.evaluation.benchmarks.nuscenes import NuScenesBenchmark
from grae3dmot.evaluation.benchmarks.table import TableBenchmark
from grae3dmot.evaluation.benchmarks.waymo import WaymoBenchmark
from grae3dmot.formats import load_format

__all__ = ["BENCHMARKS", "Benchmark", "benchmark_of"]

BENCHMARKS: dict[str, Benchmark] = {
    "table": TableBenchmark(),
    "nuscenes": NuScenesBenchmark(),
    "kitti": KittiBenchmark(),
    "waymo": WaymoBenchmark(),
}


def benchmark_of(choice: Benchmark | str) -> Benchmark:
    """Return the benchmark of the format with this name. A `Benchmark` stands for itself."""
    choice = choice if isinstance(choice, Benchmark) else load_format(choice).benchmark
    if isinstance(choice, Benchmark):
        return choice
    if choice not in BENCHMARKS:
        raise GraeError(f"unknown benchmark '{choice}'; choose {listing(BENCHMARKS)}")
    return BENCHMARKS[choice]
