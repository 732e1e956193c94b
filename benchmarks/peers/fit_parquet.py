"""Read Parquet and fit a scikit-learn forest, then print the seconds of `fit` and the peak MiB.

python fit_parquet.py FILE THREADS MIN_SAMPLES_SPLIT TRAINING_ROWS
"""

import re
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

table = pd.read_parquet(sys.argv[1]).iloc[: int(sys.argv[4])]
target = table.pop("target")
forest = RandomForestClassifier(n_jobs=int(sys.argv[2]), min_samples_split=int(sys.argv[3]), random_state=0)
start = time.perf_counter()
forest.fit(table, target)
seconds = time.perf_counter() - start
print(seconds, int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)
