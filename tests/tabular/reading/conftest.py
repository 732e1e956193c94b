"""The `files` fixture, which reads files as an upload does, but without a server."""

import io
import json
from dataclasses import replace
from tempfile import TemporaryFile

import pytest
from pydantic_core import to_jsonable_python

from app.errors import Problem
from app.tabular.reading.options import Limits, ReadOptions
from app.tabular.reading.reader import read_file
from app.tabular.table import json_cells, read_rows, table_blocks
from tests.tabular.reading.samples import summarise


class Files:
    limits = Limits(max_unpacked_size=2**28, max_columns=5000, max_cells=10**7, max_cell_size=2**20)

    def read(self, content, limits=None, **options):
        with TemporaryFile() as file:
            file.write(content.encode() if isinstance(content, str) else content)
            options = ReadOptions.model_validate_json(json.dumps(options))
            return read_file(file, options, replace(self.limits, **(limits or {})))

    def values(self, content, **options):
        """Return each column's values as JSON has them."""
        table = self.read(content, **options).table
        return {name: json_cells(table[name]) for name in table.column_names}

    def accepted(self, content, **options):
        """Return the dataset as the API describes it, with its values read back from the stored table."""
        reading = self.read(content, **options)
        dataset = {"read_as": reading.read_as, "notices": reading.notices, "columns": reading.columns}
        rows = read_rows(io.BytesIO(b"".join(table_blocks(reading.table))), 0, 2000)
        return summarise(to_jsonable_python(dataset) | {"rows": reading.table.num_rows}, rows)

    def refused(self, content, status=422, **options):
        """Check that the file is refused with this status, and return the error's detail."""
        with pytest.raises(Problem) as refusal:
            self.read(content, **options)
        assert refusal.value.status == status, refusal.value.detail
        return refusal.value.detail


@pytest.fixture(scope="session")
def files():
    return Files()
