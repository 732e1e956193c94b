"""The choice of the rows that an evaluation uses, with their weights and groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.groups import merge_groups, take_groups
from app.errors import InvalidInput, Notice
from app.models.dataset_reader import DatasetReader
from app.models.importing.schemas import ImportPlan
from app.models.planning.grouping import column_groups, default_group_column
from app.models.planning.plan import Plan, read_group_column
from app.models.planning.row_filter import SelectedRows, left_out_notices
from app.models.planning.weights import check_weights, find_weight_column, read_weights
from app.models.reference_data import ScoredRows
from app.models.results import Metrics
from app.models.service import parse_plan
from app.models.signature import ModelSignature
from app.models.tables import ModelRecord
from app.models.training.seen_rows import group_copies, is_own_file
from app.tabular.names import name_key
from app.tabular.values.labels import quoted, sort_labels

MIN_UNSEEN_ROWS = 20

_HOW_TO_GET_ROWS = (
    "Use a dataset of other rows, or train every model on one dataset with the same `seed` and a large "
    'enough `holdout`. To measure training rows too, which flatters the models, set `rows` to "all".'
)


class EvaluationRows(NamedTuple):
    """All that an evaluation knows of each row of its dataset before any model scores it."""

    target: FloatArray
    weights: FloatArray
    weight_column: str | None
    usable: BoolArray
    """Whether each row has a known target and a weight above 0."""
    notices: list[Notice]

    def scored(self, scores: FloatArray, kept: BoolArray, groups: IntArray | None) -> ScoredRows:
        """Return the `kept` rows with their scores. `groups` has an entry for each usable row."""
        weights = None if np.all(self.weights[kept] == 1) else self.weights[kept]
        return ScoredRows(self.target[kept], scores[kept], weights, take_groups(groups, kept[self.usable]))


def read_plan(record: ModelRecord) -> Plan | ImportPlan:
    """Return a model's plan. An imported model's classes are sorted, as a trained model's already are."""
    plan = parse_plan(record.plan)
    if isinstance(plan, Plan):
        return plan
    if plan.target is None:
        message = (
            f"{record.id} was imported without the name of what it predicts. Import it again with `target`."
        )
        raise InvalidInput.at("model_ids", message)
    return plan.model_copy(update={"classes": sort_labels(plan.classes)})


def read_evaluation_rows(signatures: Sequence[ModelSignature], dataset: DatasetReader) -> EvaluationRows:
    """Return the rows' target and weights, or raise a 422 if the weights are invalid."""
    first = signatures[0]
    selected = select_rows(signatures, dataset)
    target = np.where(selected.kept, first.read_target(dataset), np.nan)
    known = ~np.isnan(target)
    why = f"the target is not {'a class of the models' if first.classes else 'a number'}"
    n_unknown = int(np.count_nonzero(selected.kept & ~known))
    notices = selected.notices + left_out_notices("unknown_target", first.target.name, n_unknown, why)

    named = [each.weight_column for each in signatures]
    found = (find_weight_column(name, dataset, "dataset_id") for name in named)
    name = next(filter(None, found), None)
    weights = read_weights(name, dataset, known, "dataset_id")
    if name is None:
        notices += check_weights(next(filter(None, named), None), dataset, known, "dataset_id")
    else:
        notices += left_out_notices(
            "zero_weight", name, int(np.count_nonzero(weights[known] == 0)), "the weight is 0"
        )
        if len({each and name_key(each) for each in named}) > 1:
            message = (
                "The models were not all trained with the same `weight_column`. So that they can be "
                f"compared, each is measured with the weights in {quoted(name)}."
            )
            notices.append(Notice("different_weights", name, message))
    return EvaluationRows(target, weights, name, known & (weights > 0), notices)


def select_rows(signatures: Sequence[ModelSignature], dataset: DatasetReader) -> SelectedRows:
    """Return the rows that every model is for, or raise a 422 if there are none."""
    filters = [each.row_filter for each in signatures if each.row_filter]
    selections = [each.select_from(dataset) for each in filters]
    kept = np.logical_and.reduce([np.ones(dataset.n_rows, np.bool_), *(each.kept for each in selections)])
    notices = {notice.message: notice for each in selections for notice in each.notices}
    selected = SelectedRows(kept, list(notices.values()))
    selected.refuse_if_empty("dataset_id")
    return selected


def group_rows(
    plans: Sequence[Plan | ImportPlan], dataset: DatasetReader, usable: BoolArray
) -> IntArray | None:
    """Return a group for each usable row, which it shares with its copies and its customer's other rows."""
    columns = [column for plan in plans if (column := read_group_column(plan, dataset)) is not None]
    if not columns and (
        name := default_group_column(dataset.columns, dataset.n_rows, [plans[0].signature.target.name])
    ):
        columns = [dataset.read([name])[name]]
    customers = None
    for column in columns:
        customers = merge_groups(customers, column_groups(column.filter(usable)))
    return merge_groups(customers, group_copies(plans, dataset, usable, customers))


def refuse_if_too_few_held_out(model_id: str, plan: Plan, metrics: Metrics, dataset: DatasetReader) -> None:
    """Raise a 422 if the dataset is the model's own, and the model held out too few of its rows."""
    n_held = metrics.holdout.rows if metrics.holdout and not plan.holdout_dataset else 0
    if is_own_file(plan, dataset) and _are_too_few(n_held, dataset.n_rows):
        message = (
            f"{model_id} was trained on this dataset, and held out {n_held or 'none'} of its rows. "
            f"An evaluation needs {MIN_UNSEEN_ROWS} that no model was trained on. {_HOW_TO_GET_ROWS}"
        )
        raise InvalidInput.at("dataset_id", message)


def refuse_if_too_few_unseen(rows: EvaluationRows, kept: BoolArray) -> None:
    """Raise a 422 if leaving out the training rows has left too little to evaluate."""
    n_kept, n_usable = int(kept.sum()), int(rows.usable.sum())
    if _are_too_few(n_kept, n_usable):
        why = f"an evaluation needs {MIN_UNSEEN_ROWS}"
    elif np.ptp(rows.target[kept]) == 0 < np.ptp(rows.target[rows.usable]):
        why = "they all have the same target"
    else:
        return
    message = f"Only {n_kept:,} of the {n_usable:,} rows are new to every model, and {why}."
    raise InvalidInput.at("dataset_id", f"{message} {_HOW_TO_GET_ROWS}")


def _are_too_few(n_unseen: int, n_rows: int) -> bool:
    """Return whether too few rows are left. A dataset that was small anyway is the caller's choice."""
    return n_unseen < min(MIN_UNSEEN_ROWS, n_rows / 2)
