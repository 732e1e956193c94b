"""Train gradient boosting beside LightGBM and XGBoost: `speed` and `memory`, on the same arrays.

`accuracy`, `scorecard` and `lending` are commands of their own. `tables` has the data, and `learners` calls
each library.
"""

from collections.abc import Iterator

from benchmarks.boosting import memory, speed
from benchmarks.harness import Options, Row


def run(options: Options) -> Iterator[Row]:
    yield from speed.run(options)
    yield from memory.run(options)
