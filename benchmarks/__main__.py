"""Run Leafpath and its peers in turn, on the same data and threads, and print medians and ratios.

python -m benchmarks [SECTION ...] [--only SHAPE ...] [--repeats 3]
"""

import argparse
import importlib

from benchmarks.harness import HEADER, THREADS, Options

# Each section is a module with `run(options)`, which yields the rows of its table.
SECTIONS = {
    "forests": "training.forests",
    "forest_options": "training.forest_options",
    "boosting": "boosting",
    "trees": "training.trees",
    "jobs": "training.jobs",
    "scoring": "inference.scoring",
    "shapley": "inference.shapley",
    "additive": "inference.additive",
    "counterfactuals": "inference.counterfactuals",
    "serving": "service.serving",
    "client": "service.client",
    "features": "features",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--only", nargs="+", default=(), metavar="SHAPE")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    for section in arguments.sections or SECTIONS:
        run = importlib.import_module(f"benchmarks.{SECTIONS[section]}").run
        print(f"\n## {section}, on {THREADS} threads\n\n{HEADER}", flush=True)
        for row in run(Options(arguments.repeats, tuple(arguments.only))):
            print(row, flush=True)


if __name__ == "__main__":
    main()
