import random
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from api_rig import TOKEN, robot_token, serving
from belt_rig import Rig

from hsirgb.api.client import ApiError, Client
from hsirgb.site.config import load_settings
from hsirgb.site.settings import Recipe


@pytest.fixture
def cell(settings):
    with serving(Rig(settings)) as rig:
        yield rig


def send(cell, method, path, token=TOKEN, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.request(
        method, cell.url + path, headers=headers | {"Content-Type": "application/json"}, trust_env=False, **options
    )


def test_a_long_poll_answers_when_a_target_comes(cell):
    with Client(cell.url, robot_token("r1")) as client:
        assert client.claim("r1") is None
        threading.Timer(0.3, cell.act, [lambda: cell.put(x_mm=690)]).start()
        claim = client.claim("r1", wait_s=20)
        assert [target.state for target in client.targets()] == ["claimed"]
        assert client.report(claim.id, "r1", "picked").state == "picked"
        assert (client.status().counts["picked"], [target.id for target in client.history(robot="r1")]) == (
            1,
            [claim.id],
        )


def test_a_robots_token_acts_only_as_that_robot(cell):
    with Client(cell.url, robot_token("r1")) as robot, Client(cell.url, TOKEN) as operator:
        for forbidden in (
            lambda: robot.set_recipe(Recipe()),
            lambda: robot.claim("r2"),
            lambda: robot.report(1, "r2", "picked"),
            lambda: robot.set_bin_full("r2", "PET"),
        ):
            with pytest.raises(ApiError, match="403"):
                forbidden()
        operator.set_recipe(Recipe(min_confidence=0.9))
        assert robot.recipe().min_confidence == 0.9


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("GET", "/healthz", {"token": None}, 200),
        ("GET", "/metrics", {"token": None}, 401),
        ("GET", "/v1/belts/main/shift?since=2020-01-01T00:00", {}, 422),
        ("POST", "/v1/models/rollout", {"token": robot_token("r1")}, 403),
        ("GET", "/v1/belts", {"token": None}, 401),
        ("GET", "/v1/belts/other/targets", {"token": "wrong"}, 401),
        ("GET", "/v1/belts/other/targets", {}, 404),
        ("POST", "/v1/belts/main/robots/r9/claim", {}, 404),
        ("POST", "/v1/belts/main/robots/r1/claim?wait_s=nan", {}, 422),
        ("POST", "/v1/belts/main/targets/1/result", {"content": b"{"}, 422),
        ("POST", "/v1/belts/main/targets/1/result", {"json": {"robot": "r1", "outcome": "picked"}}, 409),
        ("PUT", "/v1/belts/main/recipe", {"content": b'{"min_confidence": NaN}'}, 422),
        ("PUT", "/v1/belts/main/recipe", {"json": {"bins": {"PET": "${oc.env:HOME}"}}}, 422),
        ("PUT", "/v1/belts/main/recipe", {"content": bytes(100_000)}, 413),
    ],
)
def test_bad_requests_get_a_4xx_and_disturb_nothing(cell, method, path, options, status):
    cell.act(cell.put)
    assert send(cell, method, path, **options).status_code == status
    assert [target["bin"] for target in send(cell, "GET", "/v1/belts/main/targets").json()] == ["PET"]


def test_the_docs_load_nothing_from_outside(cell):
    page = send(cell, "GET", "/docs", token=None).text
    assert "http" not in page
    assert send(cell, "GET", "/static-offline-docs/swagger-ui-bundle.js", token=None).is_success


def test_the_event_stream_follows_a_target_and_resumes(cell):
    with Client(cell.url, TOKEN) as client:
        threading.Timer(1.0, cell.act, [lambda: (cell.put(x_mm=690), cell.claim("r1"))]).start()
        events = client.events()
        assert [next(events).state, next(events).state] == ["offered", "claimed"]
        events.close()
    headers = {"Authorization": f"Bearer {TOKEN}", "Last-Event-ID": "1"}
    with httpx.stream("GET", f"{cell.url}/v1/belts/main/events", headers=headers, trust_env=False) as response:
        assert next(response.iter_lines()) == "id: 2"


@contextmanager
def controller(cell):
    with socket.create_connection(("127.0.0.1", cell.line_port), timeout=10) as link, link.makefile("rb") as answers:

        def say(line):
            link.sendall(line.encode("latin-1") + b"\r")
            answer = answers.readline()
            assert len(answer) <= 82
            return answer.decode().strip()

        yield say


def test_the_documented_exchange(cell):
    cell.act(lambda: (cell.put("PET", 400, -120), cell.run(1.0)))
    page = (Path(__file__).parents[1] / "docs/robots.md").read_text().replace("TOKEN", robot_token("r1"))
    asked, answered = ([line[2:] for line in page.splitlines() if line.startswith(mark)] for mark in ("> ", "< "))
    assert len(asked) >= 6
    with controller(cell) as say:
        assert [say(line) for line in asked] == answered


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        (["CLAIM"], "ERROR 401"),
        ([f"HELLO main r2 {robot_token('r1')}"], "ERROR 401"),
        ([f"HELLO main r1 {TOKEN}", "PICKED \xff\xb2"], "ERROR 400"),
        ([f"HELLO main r1 {TOKEN}", "DANCE"], "ERROR 400"),
        ([f"HELLO main r1 {TOKEN}", "picked 7"], "ERROR 404"),
        (["x" * 81], "ERROR 413"),
    ],
)
def test_bad_lines_get_an_error(cell, lines, answer):
    with controller(cell) as say:
        assert [say(line) for line in lines][-1].startswith(answer)


def test_a_bin_name_that_does_not_fit_a_line_is_never_cut_short(cell):
    cell.act(lambda: cell.put("P" * 60, 690))
    with controller(cell) as say:
        say(f"HELLO main r1 {TOKEN}")
        assert say("CLAIM").startswith("ERROR 422 skipped 1")


def test_five_robots_share_ten_thousand_targets():
    rig, luck, total = Rig(load_settings({}, ["plant=reference"])), random.Random(0), 10_000
    ledger, holders, picked, put, audited = rig.ledger, {}, Counter(), 0, 0

    async def call(method, *arguments):
        """The belt moves with each request, so that the test is as long as its work and no longer."""
        nonlocal put, audited
        rig.run(0.05)
        if put < total and luck.random() < 0.4:
            rig.put(luck.choice(["PET", "PE", "PP", "OTHER"]), 400, luck.uniform(-380, 380))
            put += 1
        answer = getattr(ledger, method)(*arguments)
        events, audited = ledger.events(audited)
        for target in (event.target for event in events):
            if target.state != "claimed":
                holders.pop(target.id, None)
            else:
                assert holders.setdefault(target.id, target.robot) == target.robot
        return answer

    def work(robot):
        own, at = random.Random(robot.name), Counter()
        with Client(rig.url, robot_token(robot.name)) as client:
            while put < total or ledger.targets():
                if own.random() < 0.02:  # it hangs up before the answer
                    with socket.create_connection(("127.0.0.1", rig.port)) as link:
                        request = f"POST /v1/belts/main/robots/{robot.name}/claim HTTP/1.1\r\nHost: cell\r\n"
                        link.sendall(f"{request}Authorization: Bearer {TOKEN}\r\n\r\n".encode())
                claim = client.claim(robot.name)
                if claim is None or own.random() < 0.05:
                    continue
                assert robot.from_x_mm - 400 < claim.x_now_mm <= robot.to_x_mm
                assert claim.material != "OTHER"
                outcome = own.choices(["picked", "failed", "skipped"], [0.85, 0.1, 0.05])[0]
                try:
                    for _ in range(1 + (own.random() < 0.1)):
                        client.report(claim.id, robot.name, outcome)
                    at[claim.id] += outcome == "picked"
                except ApiError as error:
                    assert error.status == 409
        return at

    with serving(rig, call), ThreadPoolExecutor(5) as pool:
        picked = sum(pool.map(work, ledger.belt.robots), Counter())
        with Client(rig.url, TOKEN) as client:
            ended, counts = list(client.history()), client.status().counts
    assert max(picked.values()) == 1
    assert len(picked) > total / 2
    assert {target.id for target in ended if target.state == "picked"} == set(picked)
    assert Counter(target.state for target in ended) == +Counter(counts)
    assert sum(counts.values()) == total
