"""Test that a running kernel obeys the stop flag."""

from app.engine.control import Control
from app.engine.learners.forest.fit import ForestConfig, ForestGrower, fit_forest
from tests.engine.tables import random_table


class UncheckedControl(Control):
    """This control never raises `Stopped`, so only a kernel that reads the flag itself stops."""

    def check(self):
        pass


def test_the_forest_kernel_grows_only_the_roots_once_the_stop_flag_is_set():
    data, control = random_table(0, 2), UncheckedControl(threads=1)
    params = fit_forest(data, ForestConfig(n_trees=3, min_samples_split=2), 0, control).params
    grower = ForestGrower(data, params, 0, control)

    def count_nodes():
        return sum(len(batch.trees.feature) for batch in grower.grow(params, range(3), control))

    assert count_nodes() > 30
    control.stop()
    assert count_nodes() == 3
