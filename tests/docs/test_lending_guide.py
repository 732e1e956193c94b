"""Test that the calls in docs/lending.md run as printed."""

import os
import re
import shutil
import subprocess

import pytest

from app.demo.loans import loans_csv
from tests.servers import ADMIN_KEY, ROOT, environment


@pytest.mark.skipif(
    not (os.environ.get("CI") or all(map(shutil.which, ["curl", "jq"]))), reason="curl or jq is not installed"
)
def test_the_calls_of_the_lending_guide_run_as_printed(server, tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/lending.md").read_text(), re.DOTALL))
    (tmp_path / "loans.csv").write_bytes(loans_csv())
    env = environment() | {"KEY": ADMIN_KEY, "URL": server.url, "no_proxy": "*"}
    shell = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert shell.returncode == 0, shell.stdout + shell.stderr
    assert '"outcome": "decline"' in shell.stdout and '"text": "Credit score is too low"' in shell.stdout
    assert '"bad_rate": 1' in shell.stdout and "A-1001" in (tmp_path / "decisions.csv").read_text()
