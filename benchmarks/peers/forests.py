"""Train one peer's forest for benchmarks/training/forests.py. It prints `ready`, and then the seconds.

python forests.py PEER FOLDER THREADS TREES LEAF_ROWS MAX_FEATURES IS_REGRESSION
"""

import sys
import time
from pathlib import Path

import numpy as np

peer, folder = sys.argv[1], Path(sys.argv[2])
threads, n_trees, leaf_rows, max_features, is_regression = map(int, sys.argv[3:])
y = np.fromfile(folder / "y", np.float32)
x = np.fromfile(folder / "x", np.float32).reshape(len(y), -1)


def like_scikit_learn(library, **more):
    learner = library.RandomForestRegressor if is_regression else library.RandomForestClassifier
    settings = {"min_samples_leaf": leaf_rows, "max_features": max_features, "n_jobs": threads, **more}
    return lambda count: learner(n_estimators=count, **settings).fit(x, y)


def scikit_learn():
    import sklearn.ensemble

    return like_scikit_learn(sklearn.ensemble)


def snap_ml():
    import snapml

    return like_scikit_learn(snapml, use_histograms=True)


def yggdrasil():
    import ydf

    table = {f"x{number}": column.copy() for number, column in enumerate(x.T)}
    table["y"] = y if is_regression else y.astype(np.int32)
    return lambda count: ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.REGRESSION if is_regression else ydf.Task.CLASSIFICATION,
        num_trees=count,
        max_depth=-1,
        min_examples=leaf_rows,
        num_candidate_attributes=max_features,
        discretize_numerical_columns=True,
        compute_oob_performances=False,
        num_threads=threads,
    ).train(table, verbose=0)


fit = {"scikit-learn": scikit_learn, "Snap ML": snap_ml, "YDF": yggdrasil}[peer]()
if x.size < 1e6:
    fit(threads)  # what only a first call costs would show here
print("ready", flush=True)
start = time.perf_counter()
fit(n_trees)
print(time.perf_counter() - start)
