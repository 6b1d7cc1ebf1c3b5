"""The commands that start Ray, each in a process of its own as a user runs them."""

import csv
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from nodes import eventually, free_port

from hsirgb.api.client import Client
from hsirgb.commissioning.reviewed import decide_all
from hsirgb.pipeline.cell import Cell

HSIRGB = [sys.executable, "-m", "hsirgb"]
pytestmark = pytest.mark.xdist_group("ray")


def processes_in(folder):
    """Ray's processes rewrite their names and environments, but keep their working folder."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link.parent.name] if link.readlink() == folder else []
    return found


@contextmanager
def served(tmp_path, *words):
    """A running cell. Unless it is killed outright, none of its processes may stay behind."""
    folder, port = tmp_path / uuid.uuid4().hex, free_port()
    folder.mkdir()
    command = [*HSIRGB, *map(str, words), "--port", str(port)]
    cell = subprocess.Popen(command, cwd=folder, start_new_session=True, stderr=subprocess.PIPE, text=True)
    try:
        eventually(
            lambda: cell.poll() is not None or httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).is_success
        )
        assert len(processes_in(folder)) > 8, cell.stderr.read()
        yield cell, f"http://127.0.0.1:{port}"
        assert "Traceback" not in cell.communicate(timeout=60)[1]
    finally:
        cell.kill()
    if cell.returncode == -signal.SIGKILL:  # Ray's two agents would take a minute to give up on their head
        for pid in processes_in(folder):
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
    eventually(lambda: not processes_in(folder), 3)


def targets(folder):
    return list(csv.DictReader((folder / "targets.csv").open()))


def test_replay_on_ray_gives_what_the_plain_pipeline_gives(site, capture, tmp_path):
    command = [*HSIRGB, "replay", site.folder, capture.folder, "--out", tmp_path, "cluster.detector_replicas=2"]
    subprocess.run(command, check=True)
    rows, run = targets(tmp_path), json.loads((tmp_path / "run.json").read_text())
    expected = [
        (d.verdict.material, round(d.grasp.y_mm, 1), round(d.z_mm, 1)) for d in decide_all(Cell.load(site), capture)
    ]
    assert [(row["material"], float(row["y_mm"]), float(row["z_mm"])) for row in rows] == expected
    assert all(float(row["x_mm"]) + (int(row["issued_count"]) - int(row["count"])) / 10 < 700 for row in rows)
    assert run["lines"] == {"read": len(capture.cube), "scored": len(capture.cube), "skipped": 0, "dropped": 0}
    assert run["frames"]["skipped"] >= 9  # while the belt stood still
    assert run["frames"]["scored"] + run["frames"]["skipped"] == len(capture.frames)
    assert not site.history.exists()


def test_an_error_inside_an_actor_reaches_the_user_plainly(site, capture, tmp_path):
    broken = shutil.copytree(capture.folder, tmp_path / "broken", copy_function=os.link)
    (broken / "WHITEREF_hsi.hdr").unlink()
    run = subprocess.run([*HSIRGB, "replay", site.folder, broken, "--out", tmp_path], capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].endswith("its reference scan WHITEREF_hsi.hdr is missing")
    assert "Traceback" not in run.stderr


def test_a_result_survives_kill_9_and_ctrl_c_leaves_nothing(site, capture, tmp_path):
    line_port = free_port()
    command = ("serve", site.folder, "--capture", capture.folder, "--out", tmp_path, f"cluster.line_port={line_port}")
    with served(tmp_path, *command) as (cell, url), Client(url, site.token()) as client:
        claim = client.claim("r1", wait_s=20)
        with socket.create_connection(("127.0.0.1", line_port), timeout=10) as link, link.makefile() as answers:
            link.sendall(f"HELLO main r1 {site.token()}\nPICKED {claim.id}\n".encode())
            assert [answers.readline(), answers.readline()] == ["OK\n"] * 2
        cell.kill()

    with served(tmp_path, *command) as (cell, url), Client(url, site.token()) as client:
        before = list(client.history())
        assert [target.id for target in before if target.state == "picked"] == [claim.id]
        assert eventually(client.targets)[0].id == before[-1].id + 1
        os.killpg(cell.pid, signal.SIGINT)
    assert cell.returncode == 0
    assert int(targets(tmp_path)[0]["id"]) == before[-1].id + 1


def test_a_busy_port_is_named(site, capture, hsirgb):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in hsirgb("serve", site.folder, "--capture", capture.folder, "--port", port, fails=True)


def test_the_demo_picks_and_tries_no_outside_address(tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not all(map(shutil.which, ("unshare", "strace", "ip"))) or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("it needs strace, iproute2 and network namespaces")
    trace = f"strace -f -qq --seccomp-bpf -e trace=connect,sendto,sendmsg -e signal=none -o {tmp_path / 'trace'}"
    demo = f"{sys.executable} -m hsirgb demo --seconds 10 --json"
    # A cold cache, so that the detector's conversion is traced too.
    cold = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    run = subprocess.run([*isolated, "sh", "-c", f"ip link set lo up && {trace} {demo}"], capture_output=True, env=cold)
    assert run.returncode == 0, run.stderr.decode()
    assert json.loads(run.stdout)["outcomes"]["picked"] >= 1
    calls = (tmp_path / "trace").read_text(errors="replace")
    tried = {ipaddress.ip_address(a) for a in re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)}
    assert tried
    assert [address for address in tried if not (getattr(address, "ipv4_mapped", None) or address).is_loopback] == []
    assert "htons(53)" not in calls
