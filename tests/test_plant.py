"""Two belts on a real Ray cluster of five nodes, and the files that deploy such a plant."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import jsonschema
import pytest
import yaml
from conftest import UNHURRIED
from failures import lose_norths_node
from nodes import BELTS, GPU_NODES, Robots, cluster, eventually, free_port, is_ready, serving, two_belt_site
from prometheus_client.parser import text_string_to_metric_families

from hsirgb.api.client import ApiError
from hsirgb.cluster.launch import Launch
from hsirgb.cluster.session import TUNING
from hsirgb.commissioning.reviewed import decide_all
from hsirgb.errors import InputError
from hsirgb.offline import SWITCHES
from hsirgb.pipeline.cell import Cell
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture

DEPLOYMENTS = Path(__file__).parents[1] / "deployments"


@pytest.fixture(scope="module")
def nodes():
    with cluster() as nodes:
        yield nodes


@pytest.mark.xdist_group("ray")
@pytest.mark.alone
def test_two_belts_give_their_replays_targets_though_a_detectors_node_is_lost(nodes, capture, samples, tmp_path):
    site, port = two_belt_site(tmp_path / "site", **UNHURRIED), free_port()
    played = dict(zip(BELTS, (capture, samples), strict=True))
    # Few, small frames: one replica must carry both belts while another starts, even on slow cores.
    overrides = ["cluster.deadline_s=4", "cluster.frame_step_mm=130", "detector.input_px=256"]
    words = [word for belt, each in played.items() for word in ("--capture", f"{belt}={each.folder}")]
    with serving(nodes, site, port, *words, "--out", tmp_path, "cluster.detector_replicas=2", *overrides) as plant:
        eventually(lambda: len(Robots(site, port).clients["north"].models().ready_replicas) == 2)
        places = {name: node for name, (node, _) in nodes.actors().items()}
        nodes.remove("gpu-1")
        runs = json.loads(plant.communicate()[0])
    nodes.add("gpu-1")

    assert {node for name, node in places.items() if name.startswith("detector/")} == set(GPU_NODES)
    for belt, each in played.items():
        assert runs[belt]["frames"]["dropped"] == runs[belt]["lines"]["dropped"] == 0
        assert [node for name, node in places.items() if name.endswith(f"/{belt}")] == [belt] * 5
        replayed = decide_all(Cell.load(Site.open(site.folder / "belts" / belt, overrides)), Capture(each.folder))
        rows = list(csv.DictReader((tmp_path / belt / "targets.csv").open()))
        assert len(rows) > 20
        assert [row["material"] for row in rows] == [decision.verdict.material for decision in replayed]
        assert [float(row["y_mm"]) for row in rows] == pytest.approx([d.grasp.y_mm for d in replayed], abs=2)
    assert not [name for name in nodes.actors() if name.endswith(BELTS)]


@pytest.mark.xdist_group("ray")
def test_the_serve_config_deploys_a_plant_that_survives_losses_and_changes_models(nodes, tmp_path, hsirgb):
    site, port = two_belt_site(tmp_path / "site", rgb_camera={"frames_per_s": 3}, **UNHURRIED), free_port()
    config = yaml.safe_load((DEPLOYMENTS / "serve.yaml").read_text())
    config["http_options"]["port"] = port
    config["applications"][0]["args"] |= {"site": str(site.folder), "simulate": True}
    config["applications"][0]["args"]["overrides"] = ["cluster.deadline_s=2", "detector.input_px=256"]
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    serve = Path(sys.executable).with_name("serve")
    subprocess.run([serve, "run", "--non-blocking", "--address", nodes.address, tmp_path / "serve.yaml"], check=True)
    eventually(lambda: is_ready(port))
    robots = Robots(site, port)
    north, url = robots.clients["north"], ("--url", robots.url)
    with robots.working():
        first = site.path("detector").read_bytes()
        site.path("detector").write_text("junk")
        with pytest.raises(ApiError, match=r"409.*nothing was changed"):
            north.roll_out()
        site.path("detector").write_bytes(first)
        model = DetectorModel.load(site.path("detector"))
        name = next(name for name in model.weights if name.endswith("classify.bias"))
        DetectorModel(model.card, model.weights | {name: model.weights[name] + 0.01}).save(site.path("detector"))
        started_at = north.health().started_at
        assert json.loads(hsirgb("rollout", site.folder, *url, "--json"))["belts"] == {"north": 2, "south": 2}
        assert json.loads(hsirgb("rollout", site.folder, *url, "--back", "--json"))["belts"] == {"north": 1, "south": 1}
        assert site.path("detector").read_bytes() == first
        assert (north.health().started_at, north.health().stages["fusion"].restarts) == (started_at, 0)

        for name in ("keeper", "ledger/north", "fusion/north", "conductor/south"):
            nodes.kill(name)
        for belt in BELTS:
            robots.seconds_until_targets_flow(belt, time.time())
        assert len(json.loads(hsirgb("scale", site.folder, 2, *url, "--json"))["ready_replicas"]) == 2
        assert {node for name, (node, _) in nodes.actors().items() if name.startswith("detector/")} == set(GPU_NODES)
        lose_norths_node(nodes, robots)
    audit = robots.audit()
    assert audit.pop("picked") >= 10
    assert audit == dict.fromkeys(audit, 0)

    text = httpx.get(f"{robots.url}/metrics", headers={"Authorization": f"Bearer {site.token()}"}, trust_env=False).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    worked = {s.labels["stage"] for s in samples if s.name == "hsirgb_stage_seconds_count" and s.value}
    assert worked == {"scorer", "queue", "detector", "fusion", "ledger"}


def test_the_deployments_fit_their_schemas(shared):
    from ray.serve.schema import ServeDeploySchema

    service = yaml.safe_load((DEPLOYMENTS / "rayservice.yaml").read_text())
    definition = yaml.load((shared / "schemas/kuberay-v1.7.0-rayservices.yaml").read_text(), yaml.CSafeLoader)
    schema = next(version for version in definition["spec"]["versions"] if version["name"] == "v1")["schema"]

    def closed(node):
        """Kubernetes drops a misspelt field in silence."""
        if not isinstance(node, dict):
            return node
        strict = {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else {}
        return {key: closed(value) for key, value in node.items()} | strict

    jsonschema.Draft7Validator(closed(schema["openAPIV3Schema"])).validate(service)
    for text in (service["spec"]["serveConfigV2"], (DEPLOYMENTS / "serve.yaml").read_text()):
        (application,) = ServeDeploySchema.model_validate(yaml.safe_load(text)).applications
        assert Launch.model_validate(application.args).site.is_absolute()


@pytest.mark.parametrize("name", ["ray.env", "Dockerfile"])
def test_the_deployments_set_what_a_private_cluster_sets(name):
    wanted = [f"{key}={value}" for key, value in (SWITCHES | TUNING).items() if not key.startswith("HF_")]
    assert [line for line in wanted if line not in (DEPLOYMENTS / name).read_text()] == []


def test_a_belts_folder_is_a_site_that_falls_back_on_the_plants_models(tmp_path, hsirgb):
    site = two_belt_site(tmp_path / "site")
    shutil.copy(site.path("hsi"), site.folder / "belts/south")
    north, south = Site.open_belts(site.folder).values()
    assert (north.need("hsi").parent, south.need("hsi").parent) == (site.folder, south.folder)
    assert hsirgb("token", north.folder, "r1") != hsirgb("token", south.folder, "r1")
    assert "belts/north" in hsirgb("history", site.folder, "--out", "a.csv", fails=True)
    assert "cluster.address" in hsirgb("serve", site.folder, fails=True)
    (north.folder / "calibration.json").unlink()
    with pytest.raises(InputError, match=r"north/calibration\.json is missing"):
        Cell.load(north)
    with pytest.raises(InputError, match="has no belt west"):
        Site.open(site.folder / "belts/west")
