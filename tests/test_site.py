import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import hsirgb as package
from hsirgb.errors import InputError
from hsirgb.site.artefacts import replacing
from hsirgb.site.config import load_settings
from hsirgb.site.folder import Site
from hsirgb.site.tables import read_table, write_table

LAYERS = "site belt hsi rgb registration fusion picking sources pipeline commissioning api cluster bench cli"


@pytest.mark.parametrize(
    "choice",
    ["plant=prmrf", "plant=reference", "plant=demo", "hsi=paper", "detector=paper", "fusion=paper", "fusion=rgb_only"],
)
def test_each_preset_composes(choice):
    group = choice.split("=")[0]
    assert (getattr(load_settings({}, [choice]), group) == getattr(load_settings({}), group)) == ("prmrf" in choice)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("plant.belt.hsi_camera.upstream_mm=1500", "hold 1333 mm.*need 1875 mm"),
        ("plant.belt.decision_x_mm=1000", "r1 starts at x = 900 mm, before the point of decision at 1000"),
        ("plant.belt.decision_x_mm=300", "must be at least 488"),
        ("hsi.batch_lines=1000", "belt moves 1333 mm"),
        ("plant.belt.encoder.modulus=65536", "3276.8 mm, half its range"),
        ("plant.belt.width_mm=nan", "width_mm"),
        ("+hsi.typo=1", "hsi.typo"),
        ("hsi.typo=1", "hsi.typo"),
        ("hsi=other", "paper"),
        ("nonsense", "nonsense"),
        ("plant.belt.name='=1+1<b>'", "belt.name"),
        ("plant.belt.sources.encoder.kind=modbus", "host"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_the_numbers(override, message):
    with pytest.raises(InputError, match=message):
        load_settings({}, [override])


def test_init_keeps_plant_overrides_and_never_overwrites(tmp_path, hsirgb):
    hsirgb("init", tmp_path, "--plant", "reference", "plant.belt.width_mm=600")
    assert Site.open(tmp_path).settings.plant.belt.width_mm == 600
    assert (tmp_path / "token").stat().st_mode & 0o077 == 0
    assert "is a site already" in hsirgb("init", tmp_path, fails=True)
    assert "hsirgb train hsi" in hsirgb("classify", tmp_path, "a.csv", "--out", "b.csv", fails=True)


def test_a_plant_file_saved_on_windows_reads_the_same(site):
    path = site.folder / "plant.yaml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Site.open(site.folder).settings == site.settings


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("plant.yaml", "belt: [", "not valid YAML"),
        ("recipe.yaml", "colour: red", "colour"),
        ("hsi.safetensors", "junk", "damaged"),
        ("calibration.json", json.dumps({"format_version": 2}), "upgrade hsirgb"),
    ],
)
def test_a_bad_file_is_named(site, capture, hsirgb, name, content, message):
    (site.folder / name).write_text(content)
    error = hsirgb("replay", site.folder, capture.folder, "--out", site.folder / "run", fails=True)
    assert name in error
    assert message in error


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "model") as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "old")]


@pytest.mark.parametrize(
    "text",
    [
        "material,x_mm\nPET,1.5\nPP,-2\n",
        "\ufeffMaterial;X_MM\r\nPET;1,5\r\n\r\nPP;-2\r\n;\r\n",
        "material;x_mm\nPET;1,5\nPP;\N{MINUS SIGN}2\n",
        "Monday's review\n\nmaterial\tx mm\nPET\t1.5\nPP\t-2",
        'Objects,,\n"material", "x_mm",\n"PET", "1,5",\nPP , -2,\n',
    ],
)
def test_tables_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, newline="")
    table = read_table(tmp_path / "t.csv", ["material", "x_mm"])
    assert (table.text("material"), table.numbers("x_mm").tolist()) == (["PET", "PP"], [1.5, -2])


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("a,b\n1,2", "no column named x_mm"), ("x_mm\n1\nnan", "line 3"), ("x_mm,y\n1,5,2", "3 cells")],
)
def test_a_bad_table_names_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", ["x_mm"]).numbers("x_mm")


def test_text_is_never_written_as_a_formula(tmp_path):
    write_table(tmp_path / "t.csv", ["a", "b", "c"], [["=1+1", "-2.5", -3]])
    assert (tmp_path / "t.csv").read_text() == "a,b,c\n'=1+1,-2.5,-3\n"


def test_each_package_imports_only_those_before_it():
    root, order = Path(package.__file__).parent, LAYERS.split()
    for path in root.glob("*/**/*.py"):
        layer, nodes = path.relative_to(root).parts[0], list(ast.walk(ast.parse(path.read_text())))
        names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        for top, second, *_ in ([*name.split("."), ""] for name in names):
            assert top != "ray" or layer == "cluster", path
            assert top != "hsirgb" or second not in order[order.index(layer) + 1 :], (path, second)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("cli", "numpy ray"), ("api.client", "torch ray"), ("cluster.running", "torch"), ("rgb.detector", "ray")],
)
def test_light_modules_stay_light(module, unwanted):
    code = f"import sys, hsirgb.{module}; sys.exit(bool(set(sys.modules) & set({unwanted.split()})))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
