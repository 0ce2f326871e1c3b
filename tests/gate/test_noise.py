"""The rule that tells noise from a regression: its error rates by simulation, and what holds for any counts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import RATES, simulate

from casewatch.core.statistics import Rate, paired_chance, pass_all
from casewatch.gate.noise import find_changes


@pytest.mark.parametrize("kind", RATES)
@pytest.mark.parametrize(("size", "teams", "runs"), [(20, 80, 5), (60, 25, 4), (300, 3, 3), (2000, 1, 1)])
def test_noise_is_green_and_regressions_are_not(kind, size, teams, runs):
    """bench/noise.py runs the same at length."""
    red = simulate(kind, size, teams, runs)

    assert red["harmless"] <= 0.01 and red["calls"] <= 1.5
    assert red["steady"] >= 0.99
    if kind != "agent":
        assert red["four of five"] > 0.5
        assert size < 300 or red["all worse"] >= 0.95


@pytest.mark.parametrize("kind", ["gpt-4o", "smooth"])
def test_sixty_cases_show_that_all_have_got_worse(kind):
    """This is the nearest to its limit, so it takes more teams than the others."""
    assert simulate(kind, 60, 120, 0, only="all worse")["all worse"] >= 0.95


rates = st.integers(1, 30).flatmap(lambda trials: st.builds(Rate, st.integers(0, trials), st.just(trials)))
suites = st.lists(st.tuples(rates, rates), max_size=30).map(
    lambda pairs: {str(n): pair for n, pair in enumerate(pairs)}
)


@given(suites, st.integers(1, 10), st.integers(0, 5))
def test_a_case_that_mostly_passed_and_now_never_does_is_always_confirmed(others, passes, failures):
    before, trials = Rate(passes, passes + min(failures, passes)), 1
    while more := (found := find_changes(others | {"it": (before, Rate(0, trials))})).wanted.get("it"):
        assert more > trials
        trials = more

    assert found.confirmed["it"] == "newly_failing" and trials > 1


@given(suites)
def test_a_change_goes_the_way_that_it_is_named(cases):
    for name, change in find_changes(cases).confirmed.items():
        before, now = cases[name]
        assert now.share < before.share if change == "newly_failing" else now.share > before.share


def test_worked_values():
    assert pass_all([Rate(2, 4), Rate(4, 4)], 2) == pytest.approx((1 / 6 + 1) / 2)
    assert paired_chance([(Rate(1, 1), Rate(0, 1))] * 6) == 2 / 2**6
    # One 2 by 2 table, 10 of 20 against 19 of 20: chi-squared is (4.5 - 0.5)^2 / 2.0449.
    assert paired_chance([(Rate(10, 20), Rate(19, 20))]) == pytest.approx(0.00515, abs=1e-5)
