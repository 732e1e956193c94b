"""The conversion of a fitted model into a file that the server imports. Nothing is pickled.

- `conversion`: which library a model is from, and LightGBM's and XGBoost's own files.
- `sklearn_trees`: scikit-learn's trees as the server's JSON list of trees.
- `sklearn_steps`: a pipeline's steps, which are folded into the trees' splits.
- `check`: the comparison of the imported model with the original.

These need numpy, which each of the libraries brings.
"""
