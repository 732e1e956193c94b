"""The parts of the assessment that need no model."""

import math

import numpy as np
import pytest

from app.lending.policy.assessment import give_same_reasons
from app.lending.policy.outcomes import OUTCOMES, apply_policy
from app.lending.policy.schemas import Calibration, Materiality, Points, Policy, ReasonCode, VersionConfig

CUTOFFS = {"approve_below": 0.3, "decline_from": 0.5}
CONFIG = VersionConfig(
    model_id="model_1",
    bad_class="bad",
    policy=Policy(**CUTOFFS),
    calibration=Calibration(method="none"),
    points=Points(),
    reasons=[],
    notices=[],
)


class PolicyWithNewField(Policy):
    limits: list[str]


@pytest.mark.parametrize(
    ("on_unusual", "guarded"), [("refer", "refer"), ("reject", "refer"), ("score", "approve")]
)
def test_an_unusual_input_changes_only_an_approval(on_unusual, guarded):
    probabilities = np.tile([math.nextafter(0.3, 0), 0.3, math.nextafter(0.5, 0), 0.5], 2)
    outcomes = apply_policy(Policy(**CUTOFFS, on_unusual=on_unusual), probabilities, np.arange(8) >= 4)
    final, by_cutoffs = ([OUTCOMES[each] for each in positions] for positions in outcomes)
    assert by_cutoffs == ["approve", "refer", "refer", "decline"] * 2
    assert final == [*by_cutoffs[:4], guarded, "refer", "refer", "decline"]


@pytest.mark.parametrize(
    ("change", "is_same"),
    [
        ({"policy": Policy(approve_below=0.1, decline_from=0.2, on_unusual="score")}, True),
        ({"calibration": Calibration(method="platt", line=(1, 1)), "points": Points(score=1)}, True),
        ({"model_id": "model_2"}, False),
        ({"bad_class": "good"}, False),
        ({"class_weight": {"bad": 2, "good": 1}}, False),
        ({"reasons": [ReasonCode(code="R1", text="Debt", features=["debt"])]}, False),
        ({"materiality": Materiality(min_share=0.5)}, False),
        ({"policy": PolicyWithNewField(**CUTOFFS, limits=["age < 18"])}, False),
    ],
)
def test_a_preview_reuses_reasons_only_across_settings_known_not_to_change_them(change, is_same):
    assert give_same_reasons(CONFIG, CONFIG.model_copy(update=change)) == is_same
