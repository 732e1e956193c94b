"""What the tests of generated clients share. Each runs a program of examples/generated_clients."""

import os
import re
import subprocess
from uuid import uuid4

import pytest

from app.demo.loans import loans_csv
from tests.api import answer
from tests.servers import ADMIN_KEY, ROOT, environment

EXAMPLES = ROOT / "examples/generated_clients"
GENERATORS = ROOT / ".venv/generators"
"""The generators have an environment of their own, since one of them needs an older httpx."""


class Project:
    """An empty folder with the server's OpenAPI document and some loans."""

    def __init__(self, server, folder):
        if not GENERATORS.is_dir():
            pytest.skip("the client generators are missing; `make test` installs them")
        self.folder, self._server = folder, server
        (folder / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
        (folder / "loans.csv").write_bytes(b"".join(loans_csv().splitlines(keepends=True)[:401]))

    def run(self, *command):
        env = environment(url=self._server.url, key=ADMIN_KEY) | {
            "no_proxy": "127.0.0.1",
            "PYTHONPATH": os.curdir,
        }
        ran = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, f"{ran.stdout[-3000:]}\n{ran.stderr[:6000]}"
        return ran.stdout

    def check_main_job(self, *command):
        """Run the program, and check that what it prints is what the server holds."""
        printed, client = self.run(*command, "loans.csv", f"generated-{uuid4()}"), self._server.client
        lines = r"trees (\S+) auc (\S+)\nprobability (\S+) rule (.+)\ndecision (\S+) outcome (\S+)\n"
        trees, auc, probability, rule, decision_id, outcome = re.fullmatch(lines, printed).groups()
        decision = answer(client.get(f"/v1/decisions/{decision_id}"))
        model = answer(client.get(f"/v1/models/{decision['model_id']}"))
        assert (int(trees), float(auc)) == (model["size"]["trees"], model["metrics"]["holdout"]["auc"])
        assert (float(probability), rule) == (decision["raw_probability"], decision["paths"][0]["rule"])
        assert (int(trees), outcome, decision["applicant"]["credit_score"]) == (7, decision["outcome"], None)
