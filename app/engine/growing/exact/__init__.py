"""CART's trees, which try every distinct value.

`presorting` orders the rows by each feature with many values, `splitter` scans those orders, and `grower`
keeps them in step with the nodes.
"""
