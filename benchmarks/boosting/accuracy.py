"""Measure boosting's accuracy and CPU time at default settings, beside LightGBM, XGBoost and CatBoost.

python -m benchmarks.boosting.accuracy [--only adult hmeq] [--libraries Leafpath LightGBM]
"""

import argparse
import time
from statistics import mean

from benchmarks.boosting.learners import AT_DEFAULTS, measure
from benchmarks.boosting.tables import OTHERS, PUBLIC, encode
from benchmarks.harness import OURS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = PUBLIC | OTHERS
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--libraries", nargs="+", choices=AT_DEFAULTS, default=list(AT_DEFAULTS))
    options = parser.parse_args()
    print(f"| Data | Measure | {' | '.join(options.libraries)} |\n|{'---|' * (2 + len(options.libraries))}")
    aucs: dict[str, list[float]] = {library: [] for library in options.libraries}
    for name in options.only:
        (train, test), cells = encode(tables[name]()), []
        AT_DEFAULTS[OURS](train.take(slice(30)))  # loads the kernels
        for library in options.libraries:
            start = time.process_time()
            predict = AT_DEFAULTS[library](train)
            took = time.process_time() - start
            what, value = measure(predict, test)
            cells.append(f"{value:{',.0f' if value > 100 else '.4f'}} ({took:.2g} s)")
            aucs[library] += [value] if name in PUBLIC else []
        print(f"| {name} | {what} | {' | '.join(cells)} |", flush=True)
    if set(PUBLIC) <= set(options.only):
        print(
            f"| Mean of the first six | AUC | {' | '.join(f'{mean(each):.4f}' for each in aucs.values())} |"
        )


if __name__ == "__main__":
    main()
