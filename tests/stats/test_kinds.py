import numpy as np
import pytest

from rollscope.stats.conditions import Term
from rollscope.stats.kinds import group_failures, most_typical, nearest
from tests.stats.measure_explaining import grouped


def poles(failures, successes):
    """Column 2 is the last angle: 0.21 for two failures in three, −0.21 for the third, small in a success."""
    course = np.random.default_rng(0).normal(size=(failures + successes, 6))
    failed = np.arange(len(course)) < failures
    course[:, 2] = np.where(failed, np.where(np.arange(len(course)) % 3, 0.21, -0.21), 0) + course[:, 2] / 200
    return course, failed


@pytest.mark.parametrize("successes", [0, 2, 8, 200])
def test_falls_to_either_side_are_two_groups(successes):
    course, failed = poles(30, successes)
    right, left = group_failures(course, failed, failed, 4)
    assert left.members.tolist() == list(range(0, 30, 3))
    assert len(right.members) == 20
    for group in (right, left):
        assert group.term.fact == 2
        assert np.flatnonzero(group.term.holds(course)).tolist() == group.members.tolist()


def test_only_so_many_groups_of_only_the_wanted_failures():
    course, failed = poles(30, 70)
    assert [len(group.members) for group in group_failures(course, failed, failed, 1)] == [20]
    assert [len(group.members) for group in group_failures(course, failed, course[:, 2] < 0.1, 4)] == [10]
    assert not group_failures(course, failed, failed, 0)
    assert not group_failures(course[:, :0], failed, failed, 4)


def test_a_marker_of_all_failures_does_not_hide_their_kinds():
    course, failed = poles(30, 70)
    course[:, 0] = 2.0 * failed
    assert [(one.term.fact, len(one.members)) for one in group_failures(course, failed, failed, 4)] == [
        (2, 20),
        (2, 10),
    ]


def test_two_blurred_views_of_one_kind_do_not_split_it():
    failed = np.arange(100) < 40
    course = np.column_stack([failed, failed, failed]).astype(float)
    course[:10, 1] = course[30:40, 2] = 0
    assert [group.term.fact for group in group_failures(course, failed, failed, 4)] == [0]


def test_an_earlier_column_wins_a_near_tie():
    course, failed = poles(60, 60)
    course[:, 1] = course[:, 2]
    course[1, 1] = 0
    assert group_failures(course, failed, failed, 4)[0].term.fact == 1


def test_a_stray_success_and_odd_columns_do_not_hide_a_group():
    course, failed = poles(60, 200)
    course[:, 0], course[:, 1], course[:, 3] = np.nan, 5, np.sign(course[:, 3]) * 1.7e308
    course[-1, 2], course[[1, 100], 2], course[::9, 4] = 1, np.nan, np.inf
    assert [len(group.members) for group in group_failures(course, failed, failed, 4)] == [39, 20]


def test_a_flag_is_cut_at_a_half():
    failed = np.arange(40) < 10
    assert group_failures(failed[:, None], failed, failed, 4)[0].term == Term(0, 0.5, None)


@pytest.mark.parametrize(
    ("sizes", "successes"), [((5, 5), 0), ((3, 3), 94), ((20, 12, 8), 60), ((50, 45), 5)]
)
def test_among_many_columns_planted_groups_are_found_and_no_others(sizes, successes):
    generator = np.random.default_rng(0)
    assert grouped(generator, sizes, successes, planted=True)
    assert sum(grouped(generator, sizes, successes, planted=False) for _ in range(40)) <= 3


def test_the_typical_row_ignores_an_outlier_and_missing_columns():
    rows = np.array([[1, 10], [2, 20], [3, 30], [4, 40], [1e308, -1e308]])
    assert most_typical(np.column_stack([rows, np.full(5, np.nan), np.zeros(5)])) in (1, 2)
    assert most_typical(np.zeros((3, 0))) == most_typical([[4.0]]) == 0


def test_nearness_does_not_depend_on_units_or_reward_missing_values():
    rows = np.array([[0.0, 1000], [1.0, 1100], [0.5, 5000], [0.2, -3000], [np.nan, np.nan]])
    assert nearest([1, 1000], rows) == nearest([1000, 1], rows * [1000, 0.001]) == 1
    assert nearest([np.nan, 4000], rows) == 2
