"""The pages of datasets, models and comparisons.

- `datasets`: uploading a file, and how it was read.
- `training`, `importing`: the forms that make a model.
- `training_request`, `target_values`: the parts of those forms that aren't named as in the API.
- `models`: the list of models, and the pages that describe one.
- `trial`: trying an applicant on a model.
- `scoring`: scoring a whole file, and downloading the result.
- `exporting`: downloading the model itself.
- `comparisons`: comparing models on a dataset.
- `deletion`: deleting any of these, after a confirmation.
- `names`: what pages call datasets and models.
"""

from app.web.console.modelling import (
    comparisons,
    datasets,
    deletion,
    exporting,
    importing,
    models,
    scoring,
    training,
    trial,
)

ROUTERS = [
    pages.router
    for pages in (datasets, training, importing, models, trial, scoring, exporting, comparisons, deletion)
]
