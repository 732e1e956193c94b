"""Fit optbinning's scorecard at its defaults, for benchmarks/boosting/scorecard.py.

python scorecard.py ARRAYS.npz ... prints a line for each: the test AUC, the bins and the CPU seconds.
"""

import sys
import time

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

for path in sys.argv[1:]:
    arrays = np.load(path)
    train, test = (pd.DataFrame(arrays[name]).add_prefix("x") for name in ("x", "x_test"))
    binning = BinningProcess(
        list(train), categorical_variables=list(train.columns[arrays["n_categories"] > 0])
    )
    start = time.process_time()
    # By default it would give missing values no points, whatever their bad rate.
    card = Scorecard(binning, LogisticRegression()).fit(train, arrays["y"], metric_missing="empirical")
    took, table = time.process_time() - start, card.table()
    n_lines = (~table["Bin"].astype(str).isin(["Special", "Missing"])).sum()
    print(roc_auc_score(arrays["y_test"], card.predict_proba(test)[:, 1]), n_lines, took)
