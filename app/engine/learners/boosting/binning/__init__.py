"""Turn the features into the columns of bins that a booster reads.

`columns` bins numbers and features with few categories, `target_statistics` those with many, and
`coarse_bins` merges the bins into the few of a scorecard.
"""
