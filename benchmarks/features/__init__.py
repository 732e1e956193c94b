"""Time uploads, batches, reports and searches through HTTP, at their usual size and at ten times that.

The cases are `uploads` or any of its files in `uploads.FILES`, `batch`, `evaluation`, `importance`, `report`,
`onnx`, `preview`, `lending`, `lists`, `record` and `memory`.
"""

from collections.abc import Iterator

from benchmarks.features import lending, lists, models, record, uploads
from benchmarks.harness import Options, Row


def run(options: Options) -> Iterator[Row]:
    for part in uploads, models, lending, lists, record:
        yield from part.run(options)
