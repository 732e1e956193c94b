"""The encoding of rows as the engine's arrays, for training and for scoring alike.

- `encoder.py` is the entry point, and `encoded.py` is its result.
- `feature.py` encodes any one value, and `fast_path.py` encodes the usual ones without parsing.
"""
