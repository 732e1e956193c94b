"""The pages of datasets, models and comparisons.

- `datasets`: uploading a file, and how it was read.
- `training`: the form that trains a model.
- `models`: the list of models, a model's pages, and trying an applicant on it.
- `comparisons`: comparing models on a dataset.
"""

from app.web.console.modelling import comparisons, datasets, models, training

ROUTERS = [pages.router for pages in (datasets, training, models, comparisons)]
