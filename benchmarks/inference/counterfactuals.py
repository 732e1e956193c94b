"""Time counterfactuals beside treecf and DiCE, and a decline with counter-offers beside one without.

treecf gets our own trees, the same ranges and the same costs. It ignores steps, so ours are set too fine to
matter. Its exact search is stopped after about 5 s a row, so a time that long is a lower bound. DiCE gets our
predictor. Searches are timed by their CPU time. The cases are hmeq, taiwan_credit and offers.
"""

import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from io import StringIO
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson
import pandas as pd

from app.counterfactuals.schemas import MAX_CHANGES, CounterfactualRequest
from app.counterfactuals.service import find_counterfactuals
from app.demo.loans import later_loans, loans_csv
from app.engine.tree.nodes import NONE
from app.models.model import Model
from app.settings import Settings
from benchmarks.harness import OURS, Options, Row, format_figure, running_server, take_turns
from benchmarks.service.traffic import Call, Traffic, post
from benchmarks.shapes import DATA, TARGET
from tests.api import Api, answer
from tests.counterfactuals.book import in_memory
from tests.servers import ADMIN_KEY, Server

ALGORITHMS = {"forest": "random_forest", "boosted": "gradient_boosting"}
EXACT, HEURISTIC, DICE = "treecf, exact", "treecf, heuristic", "DiCE"
N_FREE, GOAL = 8, 0.2
_ROWS_PER_REPEAT = 2
_MAX_SECONDS = 5
_SETTINGS = Settings()
_TABLES = {
    "hmeq": lambda: pd.read_csv(DATA / "hmeq.csv").rename(columns={"BAD": TARGET}),
    "taiwan_credit": lambda: pd.read_excel(
        DATA / "taiwan_credit.xlsx", header=1, index_col=0, engine="calamine"
    ).rename(columns={"default payment next month": TARGET}),
}
_OFFERS = {"vary": {"loan_amount": {"step": 100, "direction": "down"}, "term_months": {"step": 12}}}


def run(options: Options) -> Iterator[Row]:
    with running_server() as server:
        api = Api(server.client)
        for name in filter(options.wants, _TABLES):
            table = _TABLES[name]()
            dataset_id = api.upload(table.to_parquet(index=False))
            for kind, algorithm in ALGORITHMS.items():
                trained = api.train(dataset_id, target=TARGET, algorithm=algorithm)
                problem = _Problem(in_memory(server, trained), table, list(trained["importance"]["impurity"]))
                yield from _compare(f"{name}, {kind}", problem, options.repeats * _ROWS_PER_REPEAT)
        if options.wants("offers"):
            dataset_id = api.upload(loans_csv())
            for kind, algorithm in ALGORITHMS.items():
                model = api.train(dataset_id, target="outcome", algorithm=algorithm)
                yield _declines(server, f"the demo's loans, {kind}", model, options.repeats)


class _Problem:
    """Rows with a risk from 0.3 to 0.7, which may change in the model's most important numbers."""

    def __init__(self, model: Model, table: pd.DataFrame, by_importance: list[str]) -> None:
        self.model, names = model, model.encoder.names
        features = dict(zip(names, model.encoder.features, strict=True))
        self.free = [features[name] for name in by_importance if features[name].kind == "numeric"][:N_FREE]
        rows = table.dropna().to_dict("records")  # DiCE takes no missing values
        self.matrix = model.encoder.encode_rows(rows).matrix
        is_risky = np.abs(model.predictor.predict(self.matrix)[:, 1] - 0.5) <= 0.2
        self.cases = [(rows[index], self.matrix[index]) for index in np.flatnonzero(is_risky)]
        self.spreads = {
            name: usual.spread or 1.0 for name, usual in zip(names, model.usual_inputs.features, strict=True)
        }

    def solve(self, row: dict[str, Any], max_changes: int = 2) -> float:
        """Return our cheapest cost. This also checks the request, and writes the answer with its paths."""
        vary = {each.name: {"step": 1e-7} for each in self.free}
        body = {"row": row, "goal": {"below": GOAL}, "vary": vary, "max_changes": max_changes}
        found = orjson.loads(
            find_counterfactuals(self.model, CounterfactualRequest.model_validate(body), _SETTINGS)
        )
        assert found["complete"] or max_changes > 2
        return min((each["cost"] for each in found["alternatives"]), default=math.inf)

    def cost(self, before: np.ndarray, after: np.ndarray) -> float:
        return float((np.abs(after - before) / list(self.spreads.values())).sum())


def _compare(data: str, problem: _Problem, n_rows: int) -> Iterator[Row]:
    peers, cases = {**_treecf(problem), DICE: _dice(problem)}, problem.cases[:n_rows]
    problem.solve(cases[0][0])
    peers[HEURISTIC](cases[0][1])  # both keep tables from their first search
    ours = statistics.median(_cpu_seconds(partial(problem.solve, row))[0] for row, _ in cases)
    for peer, target in (EXACT, 100), (HEURISTIC, 10), (DICE, None):
        times, ratios = [], []
        for row, encoded in cases:
            taken, theirs = _cpu_seconds(partial(peers[peer], encoded))
            times.append(taken)
            if theirs is not None:
                n_changes = min(max(int((theirs != encoded).sum()), 2), MAX_CHANGES)
                ratios.append(problem.solve(row, n_changes) / problem.cost(encoded, theirs))
        notes = f"{problem.model.trees.n_nodes:,} nodes; the peer solved {len(ratios)} of {len(cases)} rows"
        if ratios:
            notes += f", where ours cost {min(ratios):.2f} to {max(ratios):.4f} times as much"
        yield Row(
            "Two changes of 8 features",
            data,
            {OURS: ours, peer: statistics.median(times)},
            target,
            notes=notes,
        )


def _cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def _treecf(problem: _Problem) -> dict[str, Callable[[np.ndarray], np.ndarray | None]]:
    """Return treecf's exact search of pairs, and its heuristic, which may change any number of features."""
    from treecf import Explainer, Freeze, Range, Target

    warnings.simplefilter("ignore")
    model, free = problem.model, {each.name for each in problem.free}
    constraints = [Freeze(name) for name in model.encoder.names if name not in free]
    constraints += [Range(each.name, each.min, each.max) for each in problem.free]
    explainer = Explainer(_as_treecf_takes(model), constraints=constraints, normalizers=problem.spreads)
    bound = math.log(GOAL / (1 - GOAL)) if model.additive else GOAL
    target = Target.raw(op="<=", value=bound - 1e-9)

    def exact(row: np.ndarray) -> np.ndarray | None:
        menu = explainer.recourse_menu(
            row, target, max_levers=2, seed=0, time_budget_s=_MAX_SECONDS, total_budget_s=_MAX_SECONDS
        )
        plans = [each for each in menu.values() if hasattr(each, "x_cf")]
        return min(plans, key=lambda each: each.distance).x_cf if plans else None

    return {
        EXACT: exact,
        HEURISTIC: lambda row: getattr(explainer.explain(row, target, seed=0), "x_cf", None),
    }


def _as_treecf_takes(model: Model) -> Any:
    from treecf.ir.model import CategoricalFeature, EnsembleIR, Link, Node, SplitOp, Tree

    trees, features = model.trees, model.encoder.features
    values = trees.value[:, 0] if model.additive else trees.value[:, 1] / trees.n_trees

    def convert(node: int, root: int) -> Node:
        if (feature := trees.feature.item(node)) == NONE:
            return Node(node - root, None, None, None, None, None, None, values.item(node))
        start, left = trees.branch_start.item(node), 0
        test, categories = (min(trees.threshold.item(node), 1e30), SplitOp.LT), None
        if start != NONE:
            branches = trees.branches[start : start + len(features[feature].categories)]
            left = branches.item(0)  # treecf needs a category on the left
            test, categories = (None, None), frozenset(np.flatnonzero(branches == left).tolist())
        first, missing_left = trees.first_child.item(node) - root, trees.missing_child.item(node) == left
        return Node(
            node - root, feature, *test, missing_left, first + left, first + 1 - left, None, categories
        )

    converted = tuple(
        Tree(tuple(convert(node, root) for node in trees.nodes_of(tree)))
        for tree, root in enumerate(trees.roots.tolist())
    )
    categorical = {
        at: CategoricalFeature(len(each.categories)) for at, each in enumerate(features) if each.categories
    }
    base_score = model.ensemble.base_score.item() if model.additive else 0.0
    return EnsembleIR(
        converted, base_score, Link.IDENTITY, len(features), tuple(model.encoder.names), {}, categorical
    )


def _dice(problem: _Problem) -> Callable[[np.ndarray], np.ndarray | None]:
    """Return DiCE's random search, its default, for three counterfactuals."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    names, predictor = problem.model.encoder.names, problem.model.predictor

    def predict_proba(frame: pd.DataFrame) -> np.ndarray:  # DiCE's goal is a class, so 0.2 is moved to 0.5
        risk = np.interp(predictor.predict(frame.to_numpy(float))[:, 1], [0, GOAL - 1e-9, 1], [0, 0.5, 1])
        return np.column_stack([1 - risk, risk])

    frame = pd.DataFrame(problem.matrix, columns=names).assign(y=0)
    data = dice_ml.Data(dataframe=frame, continuous_features=names, outcome_name="y")
    explainer = dice_ml.Dice(
        data, dice_ml.Model(SimpleNamespace(predict_proba=predict_proba), backend="sklearn")
    )
    ranges = {each.name: [each.min, each.max] for each in problem.free}

    def search(row: np.ndarray) -> np.ndarray | None:
        with (
            suppress(UserConfigValidationException),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            found = explainer.generate_counterfactuals(
                pd.DataFrame([row], columns=names), 3, 0, None, ranges, list(ranges), random_seed=0
            )
            changed = found.cf_examples_list[0].final_cfs_df[names].to_numpy(float)
            changed = np.where(np.isclose(changed, row), row, changed)
            return min(changed, key=partial(problem.cost, row))
        return None

    return search


def _declines(server: Server, data: str, model: dict[str, Any], repeats: int) -> Row:
    """Time whole declines over HTTP, each stored on disk, with offers over the amount and the term."""
    rows = later_loans()
    risks = [each["probabilities"]["bad"] for each in Api(server.client).predict(model, rows, explain=[])]
    config = {
        "model_id": model["id"],
        "bad_class": "bad",
        "policy": {"approve_below": GOAL, "decline_from": GOAL},
    }
    traffic, offered = {}, []

    def read(body: bytes) -> list[float]:
        decision = orjson.loads(body)
        assert decision["outcome"] == "decline"
        offered.extend([bool(decision["counter_offers"])] if "counter_offers" in decision else [])
        return [decision["raw_probability"]]

    for number, (name, settings) in enumerate(
        {OURS: {"counter_offers": _OFFERS}, "without offers": {}}.items()
    ):
        address, key = f"/v1/deployments/{model['id']}-{number}", {"Authorization": f"Bearer {ADMIN_KEY}"}
        answer(server.client.put(address, json=config | {"calibration": "none", **settings}))
        calls = [
            Call(post(f"{address}/decisions", orjson.dumps({"applicant": row}), key), np.array([risk]))
            for row, risk in zip(rows, risks, strict=True)
            if risk >= GOAL
        ]
        traffic[name] = Traffic(server.port, calls, read)
        traffic[name].run(1, 0.2)
    medians = take_turns(
        {name: lambda each=each: each.run(1, 0.5).median for name, each in traffic.items()}, repeats
    )
    notes = f"{model['size']['nodes']:,} nodes; {np.mean(offered):.0%} got an offer"
    notes += f"; the offers add {format_figure(medians[OURS] - medians['without offers'])}"
    return Row("A whole decline, with counter-offers", data, medians, 0.5, notes=notes)
