import json
import subprocess

import pytest
from pyarrow import parquet
from test_cluster import HSIRGB

from hsirgb.bench.harness import configs_of
from hsirgb.bench.loads import Load
from hsirgb.errors import InputError
from hsirgb.sources.events import LinesReady


def test_a_sweep_is_every_combination_and_is_bounded():
    assert configs_of(["a=1,2", "b=[1,2]", "c=range(1,3)"]) == [
        [f"a={a}", "b=[1,2]", f"c={c}"] for a in (1, 2) for c in (1, 2)
    ]
    with pytest.raises(InputError, match="at most"):
        configs_of(["a=range(1,1000000000)"])


def test_a_load_keeps_every_line_in_its_place(capture):
    events = list(Load(capture, 99, 65536, factor=2).events(64))
    batches = [event.stamps for event in events if isinstance(event, LinesReady)]
    assert [event.time_s for event in events] == sorted(event.time_s for event in events)
    assert (sum(batch.lines for batch in batches), max(batch.lines for batch in batches)) == (len(capture.cube), 64)
    assert [batch.first_time_s for batch in batches] == pytest.approx([b.first_line / 600 for b in batches], abs=1e-4)


@pytest.mark.xdist_group("ray")
def test_bench_never_recommends_a_config_that_changes_the_targets(site, samples, tmp_path):
    options = ["--seconds", "8", "--repeats", "1", "--budget-ms", "5000", "--out", tmp_path, "--json"]
    sweep = ["cluster.frame_step_mm=100", "detector.input_px=512,96"]
    run = subprocess.run(
        [*HSIRGB, "bench", site.folder, samples.folder, *sweep, *options], stdout=subprocess.PIPE, check=True
    )
    figures = json.loads(run.stdout)
    sharp, blurred = figures["live"].values()
    assert sharp["agreement"] == 1 > blurred["agreement"]
    assert figures["recommendation"]["config"].endswith("input_px=512")
    parts = set(parquet.read_table(tmp_path / "results.parquet")["part"].to_pylist())
    assert parts >= {"scorer", "detector", "fusion", "cell"}
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
