"""Training in the test's own process, for tests of a learner's accuracy.

It plans, loads and fits as the job does, but skips the importance, the notices and the stored files.
"""

import pytest

from app.engine.control import Control
from app.infra.resources import Resources
from app.infra.storage import Storage
from app.models.dataset_reader import DatasetReader
from app.models.metrics import compute_metrics
from app.models.planning.plan import make_plan
from app.models.planning.request import ModelRequest
from app.models.reference_data import ScoredRows
from app.models.training.fitting import fit_model
from app.models.training.loading import load_rows
from app.models.training.pipeline import model_size
from app.settings import Settings


@pytest.fixture(scope="session")
def fit(server):
    """`fit(dataset_id, **request)` gives a model's `size`, and its `metrics` on the holdout.

    With `test_id`, the metrics are of every row of that dataset, even of those that equal a training row.
    """
    settings = Settings(data_dir=server.data_dir)
    resources = Resources(settings, server.database(), Storage(settings))

    def fit(dataset_id, test_id=None, **fields):
        request = ModelRequest(dataset_id=dataset_id, **{"target": "y", "algorithm": "cart", **fields})
        dataset, control = DatasetReader(resources, dataset_id), Control(threads=1)
        plan = make_plan(request, dataset, None, settings)
        rows = load_rows(plan, dataset, None, control)
        model, _ = fit_model(plan, rows.encoder, rows.training, control)
        if test_id:
            test = DatasetReader(resources, test_id)
            encoded = model.encoder.encode_table(test.read_for(model.encoder.features))
            scored = ScoredRows(plan.signature.read_target(test), model.predictor.predict(encoded.matrix))
        else:
            scored = ScoredRows.of(rows.holdout, model.predictor.predict(rows.holdout.matrix(slice(None))))
        return {
            "size": model_size(model).model_dump(),
            "metrics": compute_metrics(model, scored).model_dump(),
        }

    return fit
