"""Pastes the guides' blocks into Python, as a reader does."""

import re
import subprocess
import sys

import pytest

from tests.servers import ADMIN_KEY, ROOT, environment

END_OF_BLOCK = "--- end of block ---"


@pytest.mark.parametrize("guide", ["tutorial", "lending"])
def test_each_block_prints_what_the_page_shows(server, guide):
    page = (ROOT / f"docs/{guide}.md").read_text(encoding="utf-8")
    steps = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert len(steps) == page.count("```python") > 0

    session = subprocess.run(
        [sys.executable, "-X", "utf8", "-q", "-i"],
        input="".join(f"{code}\nprint({END_OF_BLOCK!r})\n" for code, _ in steps),
        env=environment(url=server.url, key=ADMIN_KEY) | {"no_proxy": "*"},
        capture_output=True,
        encoding="utf-8",
        cwd=ROOT,
    )
    assert "Error" not in session.stderr, session.stderr
    printed = session.stdout.split(END_OF_BLOCK)[:-1]
    assert [output.strip() for output in printed] == [shown.strip() for _, shown in steps]
