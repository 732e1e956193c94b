"""Compare the default scorecard with optbinning's: test AUC, and bins besides those for missing values.

python -m benchmarks.boosting.scorecard [--python PYTHON_WITH_OPTBINNING]
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from app.engine.explain.scorecard import make_scorecard
from benchmarks.boosting.learners import fit_ensemble, measure, predictor, training_set
from benchmarks.boosting.tables import OTHERS, PUBLIC, encode
from benchmarks.conversation import PROGRAMS
from benchmarks.harness import peer_program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python")
    python = parser.parse_args().python or peer_program("optbinning", "python")
    shapes = PUBLIC | {
        name: OTHERS[name] for name in ("loans", "postal_codes", "loan_book", "loan_book_postal")
    }
    tables = {name: encode(shape()) for name, shape in shapes.items()}
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.npz") for name in tables]
        for path, (train, test) in zip(paths, tables.values(), strict=True):
            np.savez(
                path, x=train.x, y=train.y, x_test=test.x, y_test=test.y, n_categories=train.n_categories
            )
        lines = subprocess.check_output([python, PROGRAMS / "scorecard.py", *paths], text=True).splitlines()
    print("| Data | Leafpath: AUC (bins) | optbinning |\n|---|---|---|")
    for (name, (train, test)), line in zip(tables.items(), lines[-len(tables) :], strict=True):
        ensemble, (their_auc, their_bins, _) = fit_ensemble(training_set(train), max_depth=1), line.split()
        n_bins = sum(len(each.values) - 1 for each in make_scorecard(ensemble, train.n_categories).features)
        _, auc = measure(predictor(ensemble, train), test)
        print(f"| {name} | {auc:.4f} ({n_bins}) | {float(their_auc):.4f} ({their_bins}) |", flush=True)


if __name__ == "__main__":
    main()
