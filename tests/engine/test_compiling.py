import os
import shutil
import subprocess
import sys
from pathlib import Path

import app.engine.jit

KERNEL = """
from app.engine.jit import kernel
from app.engine.piece import piece

@kernel
def whole():
    return piece()
"""


def test_a_cached_kernel_is_compiled_again_when_a_piece_from_another_file_changes(tmp_path):
    engine = tmp_path / "app" / "engine"
    engine.mkdir(parents=True)
    (tmp_path / "app" / "__init__.py").touch()
    shutil.copy(Path(app.engine.jit.__file__), engine)
    (engine / "whole.py").write_text(KERNEL)

    def run_with(answer):
        (engine / "piece.py").write_text(
            f"from app.engine.jit import inline\npiece = inline(lambda: {answer})"
        )
        script = "from app.engine.whole import whole; print(whole(), len(whole.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, env=environment).split()

    assert [run_with(1), run_with(1), run_with(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
