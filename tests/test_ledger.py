import csv
import json

import numpy as np
import pytest
from belt_rig import Rig
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from hsirgb.bench.picking import arrivals, play
from hsirgb.errors import ConflictError, InputError, NotFoundError
from hsirgb.picking.frames import RobotFrame
from hsirgb.picking.history import Query
from hsirgb.picking.ledger import Ledger
from hsirgb.picking.scheduler import pick_time_s
from hsirgb.site.config import load_settings
from hsirgb.site.folder import Site
from hsirgb.site.settings import Recipe

ROBOTS = ["r1", "r2", "r3"]


@pytest.fixture
def rig(settings):
    return Rig(settings)


def history(rig, **filters):
    return rig.ledger.page(Query(**filters), 0, 1000).targets


def test_claims_and_results_are_safe_to_repeat(rig):
    rig.put()
    claim = rig.wait_for_claim("r1")
    assert rig.claim("r1").id == claim.id
    assert (claim.last_count - claim.count) % 1_000_000 == 10 * (1400 - 400)
    assert [rig.ledger.report(claim.id, "r1", "picked").state for _ in range(2)] == ["picked"] * 2
    rig.run(30)
    assert rig.ledger.report(claim.id, "r1", "picked").state == "picked"
    assert rig.counts() == {"picked": 1}
    for robot, outcome in (("r1", "failed"), ("r2", "picked")):
        with pytest.raises(ConflictError):
            rig.ledger.report(claim.id, robot, outcome)
    with pytest.raises(NotFoundError):
        rig.ledger.report(99, "r1", "picked")


@pytest.mark.parametrize("outcome", ["failed", "skipped", None])
def test_a_failed_or_abandoned_target_passes_downstream(rig, outcome):
    rig.put()
    claim = rig.wait_for_claim("r1")
    if outcome:
        rig.ledger.report(claim.id, "r1", outcome)
        assert rig.claim("r1") is None
    assert rig.wait_for_claim("r2").id == claim.id
    rig.ledger.report(claim.id, "r2", "picked")
    assert rig.counts() == {"picked": 1}


def test_a_late_result_counts_unless_another_robot_has_the_target(rig):
    rig.put()
    rig.put(y_mm=200)
    first = rig.wait_for_claim("r1")
    rig.run(30)
    assert rig.counts() == {"expired": 2}
    assert sorted(target.cause for target in history(rig)) == ["abandoned", "no_robot"]
    rig.ledger.report(first.id, "r1", "picked")
    assert rig.counts() == {"expired": 1, "picked": 1}

    rig.put()
    lapsed = rig.wait_for_claim("r1")
    rig.wait_for_claim("r2")
    with pytest.raises(ConflictError, match="went to r2"):
        rig.ledger.report(lapsed.id, "r1", "picked")


def test_a_silent_robot_loses_its_claim_on_a_stopped_belt(rig):
    rig.put()
    rig.wait_for_claim("r1")
    rig.run(20, speed_mm_s=0)
    assert [target.state for target in rig.ledger.targets()] == ["offered"]


def test_a_late_target_is_never_offered(rig):
    rig.put(x_mm=750)
    assert rig.wait_for_claim("r3") is None
    assert [(target.state, target.cause) for target in history(rig)] == [("expired", "late")]


def test_nothing_is_handed_out_while_the_encoder_is_silent(settings):
    now = [0.0]
    rig = Rig(settings, None, None, None, lambda: now[0])
    rig.put(x_mm=690)
    now[0] = 2.0
    assert (rig.claim("r1"), rig.ledger.running()) == (None, False)


def test_a_full_bin_sends_the_work_to_the_next_robot(rig):
    rig.ledger.set_bin_full("r1", "PET", True)
    rig.put()
    rig.put("PE")
    rig.run(1.2)
    assert rig.ledger.report(rig.claim("r1").id, "r1", "picked").material == "PE"
    assert rig.claim("r1") is None
    assert rig.wait_for_claim("r2").material == "PET"


@pytest.mark.parametrize(
    ("recipe", "bins"),
    [
        ({}, ["PET", "PP", "PP", None, None]),
        ({"min_confidence": 0.8}, ["PET", None, "PP", None, None]),
        (
            {"sorting": "negative", "product": ["PET", "PP"], "min_confidence": 0.8},
            [None, "REJECT", "PP", "REJECT", None],
        ),
    ],
)
def test_a_new_recipe_applies_to_what_is_on_the_belt_and_is_kept(site, recipe, bins):
    rig = Rig(site.settings, None, None, site.folder / "recipe.yaml")
    for material, confidence in (("PET", 0.9), ("PP", 0.6), ("DARK_PP", 0.9), ("OTHER", 0.9), ("UNKNOWN", 0.3)):
        rig.put(material, confidence=confidence)
    wanted = Recipe(bins={"DARK_PP": "PP", "OTHER": None, "no": "1e3"}, **recipe)
    rig.ledger.set_recipe(wanted)
    assert [target.bin for target in history(rig)] == bins
    assert Site.open(site.folder).settings.recipe == wanted


def test_value_decides_when_only_one_can_be_had(rig):
    rig.ledger.set_recipe(Recipe(values={"ALU": 10}))
    rig.put("PET", y_mm=300)
    rig.put("ALU", y_mm=-100)
    rig.run(2.0)
    assert rig.claim("r1").material == "ALU"


def test_a_restart_carries_on_with_what_is_on_the_belt(site):
    rig = Rig(site.settings, site.history)
    for y_mm in (300, 0, -300):
        rig.put(y_mm=y_mm)
    rig.ledger.report(rig.wait_for_claim("r1").id, "r1", "picked")
    held = rig.wait_for_claim("r1")
    rig.ledger.set_bin_full("r3", "PE", True)
    with pytest.raises(InputError, match="served already"):
        Ledger(site.settings, site.history)
    rig.ledger.history.close()

    x_mm = held.x_now_mm + 40
    again = Rig(site.settings, site.history, position_mm=(rig.state.position_mm + 40) % 100_000)
    again.put(x_mm=x_mm + 5, y_mm=-295)  # the cameras see one of them again
    again.put("PE")
    assert [(target.id, target.material) for target in history(again)] == [
        (1, "PET"),
        (2, "PET"),
        (3, "PET"),
        (4, "PE"),
    ]
    assert (again.claim("r1").id, again.claim("r1").x_now_mm) == (held.id, pytest.approx(x_mm, abs=0.2))
    assert len(history(again, state="picked")) == 1
    assert again.ledger.status().robot_status[2].full_bins == ["PE"]


def test_what_an_earlier_run_left_on_another_stretch_of_belt_is_written_off(site):
    rig = Rig(site.settings, site.history)
    rig.put()
    rig.ledger.history.close()
    again = Rig(site.settings, site.history, position_mm=90_000)
    assert (again.ledger.targets(), history(again)[0].cause) == ([], "stopped")


ACTIONS = st.one_of(
    st.tuples(st.just("put"), st.sampled_from(["PET", "OTHER"]), st.integers(-380, 380)),
    st.tuples(st.just("run"), st.floats(0.05, 1.5), st.sampled_from([400, 400, 0, -100])),
    st.tuples(st.just("claim"), st.sampled_from(ROBOTS), st.none()),
    st.tuples(st.just("report"), st.sampled_from(ROBOTS), st.sampled_from(["picked", "failed", "skipped"])),
)


@given(st.lists(ACTIONS, min_size=40, max_size=120))
def test_every_object_ends_in_exactly_one_count(settings, actions):
    rig, told, total = Rig(settings), {}, 0
    for action, first, second in actions:
        if action == "put":
            rig.put(first, 690, second)
            total += 1
        elif action == "run":
            rig.run(first, second)
        elif action == "claim" and (claim := rig.claim(first)):
            told[first] = claim.id
            assert claim.bin and claim.x_now_mm <= rig.ledger.arms[first].robot.to_x_mm
        elif action == "report" and first in told:
            try:
                rig.ledger.report(told[first], first, second)
            except ConflictError:
                del told[first]
        status = rig.ledger.status()
        held = [robot.holds for robot in status.robot_status if robot.holds]
        assert sorted(held) == [target.id for target in history(rig, state="claimed")]
        assert status.on_belt + sum(status.counts.values()) == total
    rig.ledger.finish()
    assert rig.counts() == dict(
        zip(*np.unique([target.state for target in history(rig)], return_counts=True), strict=True)
    )


@given(st.floats(700, 1300), st.floats(-380, 380), st.floats(0, 500))
def test_a_planned_pick_is_one_that_the_robot_can_make(settings, x_mm, y_mm, speed):
    robot = settings.plant.belt.robots[0]
    planned_s, times = pick_time_s(robot, robot.home_mm, (x_mm, y_mm), robot.home_mm, speed), np.arange(0, 20, 0.001)
    path = np.column_stack([x_mm + speed * times, np.full_like(times, y_mm)])
    away_s = np.linalg.norm(path - robot.home_mm, axis=1) / robot.speed_mm_s
    possible = np.flatnonzero((away_s <= times) & (path[:, 0] >= robot.from_x_mm))
    if np.isfinite(planned_s):
        lifted = possible[0] + round(1000 * robot.grip_s)
        assert planned_s == pytest.approx(times[lifted] + away_s[lifted] + robot.release_s, abs=0.003)
        assert path[lifted, 0] <= robot.to_x_mm


def test_looking_ahead_picks_more_than_either_simple_rule():
    objects, picks = arrivals(9, 40, 800, ["PET"], seed=0), {}
    for rule in ("fifo", "shortest", "lookahead"):
        picks[rule] = len(
            list(play(Ledger(load_settings({}, ["plant=reference", f"picking.scheduler={rule}"])), objects, 400))
        )
    assert picks["lookahead"] > max(picks["fifo"], picks["shortest"])


def test_history_is_bounded_and_exports(site, hsirgb, tmp_path):
    rig = Rig(Site.open(site.folder, ["picking.history_rows=1000"]).settings, site.history)
    rig.ledger.history.db.execute("PRAGMA synchronous = OFF")
    for number in range(1100):
        rig.put("=PET" if number % 2 else "PE")
        rig.run(1)
    hsirgb("history", site.folder, "--out", tmp_path / "all.parquet")
    hsirgb("history", site.folder, "--out", tmp_path / "some.csv", "--material", "=PET", "--since", "2020-01-01")
    assert parquet.read_table(tmp_path / "all.parquet")["id"].to_pylist() == list(range(101, 1101))
    assert [row["material"] for row in csv.DictReader((tmp_path / "some.csv").open())] == ["'=PET"] * 500


def test_a_robots_frame_is_fitted_from_touched_points(site, hsirgb, tmp_path):
    def robot(x, y, z=0):  # upside down, and turned a quarter
        return y + 10, x - 1100, 700 - z

    rows = [(x, y, 999_000, 9000, *robot(x + 1000, y)) for x, y in ((0, 0), (200, 0), (0, 300), (150, -250))]
    lines = ["x_mm,y_mm,count,touch_count,robot_x_mm,robot_y_mm,robot_z_mm", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "points.csv").write_text("\n".join(lines))
    assert json.loads(hsirgb("frame", site.folder, "r1", tmp_path / "points.csv", "--json"))["residual_mm"] == 0
    rig = Rig(site.settings, None, {"r1": RobotFrame.load(site.frame_path("r1"))})
    rig.put(y_mm=50)
    assert list(vars(rig.wait_for_claim("r1").pose).values()) == pytest.approx(
        [*robot(400, 50, 40), 60, *robot(1400, 50, 40)]
    )

    (tmp_path / "points.csv").write_text("\n".join(lines).replace(",310,", ",350,"))
    assert "misses this point" in hsirgb("frame", site.folder, "r1", tmp_path / "points.csv", fails=True)
