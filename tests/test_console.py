"""The console in real headless Chromium, and learning from its labels."""

import csv
import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest
from api_rig import running
from nodes import eventually, free_port
from playwright.sync_api import expect, sync_playwright
from test_cluster import HSIRGB
from test_live import rewired

from hsirgb.api.access import VIEWER, token_of
from hsirgb.api.client import Client
from hsirgb.commissioning.demo import demo_site
from hsirgb.commissioning.reviewed import decide_all, match, read_objects
from hsirgb.commissioning.simulate import simulated_belt
from hsirgb.fusion.svm import FusionModel
from hsirgb.picking.gallery import Gallery
from hsirgb.pipeline.cell import Cell
from hsirgb.site.folder import Site

NASTY = "=1+1<img src=x onerror=alert(1)>"
QUIET = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("it needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def console(browser, url, token):
    """Signed in. Nothing may be asked of another address, no script may fail, and no dialog may open."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on(
            "request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request.url)
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.goto(url)
        for attempt in ("wrong", token):
            page.get_by_label("Token").fill(attempt)
            page.keyboard.press("Enter")
            expect(page.locator("#refusal" if attempt == "wrong" else "#belt")).to_contain_text(
                ("wrong", "main")[attempt == token]
            )
        yield page
        assert page.locator("img[src=x]").count() == 0
    assert faults == []


def test_an_operator_watches_changes_the_recipe_and_labels_and_it_all_outlasts_a_restart(browser, site):
    model = FusionModel.load(site.path("fusion"))
    classes = [NASTY if name == "PET" else name for name in model.card.classes]
    replace(model, card=model.card.model_copy(update={"classes": classes})).save(site.path("fusion"))
    rewired(site)
    overrides, port = ["cluster.deadline_s=3", "plant.belt.rgb_camera.frames_per_s=4"], free_port()
    site = Site.open(site.folder, overrides)
    source = simulated_belt(site.settings, "waste", seed=7)

    with running(site, source, port) as cell, console(browser, cell.url, site.token()) as page:
        expect(page.locator("#rgb polygon").first).to_be_visible()
        expect(page.locator("#plan .target", has_text=NASTY).first).to_be_visible()
        number = page.locator("#plan .target").last.get_attribute("data-id")
        place = f"document.querySelector('[data-id=\"{number}\"]').getBoundingClientRect().x"
        start = page.evaluate(place)
        eventually(lambda: page.evaluate(place) > start + 20, 20)
        page.locator(f'[data-id="{number}"]').dispatch_event("pointerdown")
        expect(page.locator("#story")).to_contain_text(f"Object {number}")
        expect(page.locator("#story img")).to_have_count(2)

        page.get_by_role("button", name="Recipe").click()
        page.get_by_label("Bin for PAPER").fill("")
        page.get_by_label(f"Bin for {NASTY}").fill("BOTTLES")
        page.get_by_role("button", name="Apply now").click()
        expect(page.locator("#recipe-note")).to_contain_text("Applied")

        page.get_by_role("button", name="Review").click()
        expect(page.locator("#gallery article").nth(1)).to_be_visible()
        page.keyboard.press(str(classes.index("PS") + 1))
        page.keyboard.press("n")
        page.keyboard.type("<b>PVC</b>\n")
        expect(page.locator("#gallery .labelled")).to_have_count(2)

    with running(Site.open(site.folder, overrides), source, port) as cell:
        with Client(cell.url, site.token()) as client:
            assert client.recipe().bins == {"DARK_PP": "PP", "OTHER": None, "PAPER": None, NASTY: "BOTTLES"}
        with console(browser, cell.url, token_of(site.token(), VIEWER)) as page:
            page.get_by_role("button", name="Review").click()
            page.get_by_label("Which objects").select_option("true")
            expect(page.locator("#gallery .labelled b")).to_have_text(["is <b>PVC</b>", "is PS"])
            page.get_by_role("button", name="Recipe").click()
            expect(page.get_by_role("button", name="Apply now")).to_be_disabled()
            page.get_by_role("button", name="Shift").click()
            expect(page.locator("#composition")).to_contain_text(NASTY)
            with page.expect_download() as download:
                page.get_by_role("button", name="Download the report").click()
            assert f"'{NASTY}" in [row[0] for row in csv.reader(download.value.path().open()) if row]
            page.context.set_offline(True)
            expect(page.locator("#alarms")).to_contain_text("No connection to the cell")
            page.context.set_offline(False)
            expect(page.locator("#alarms")).not_to_contain_text("No connection to the cell")


def test_a_capture_is_reviewed_with_no_cell_running(browser, site, capture):
    port = free_port()
    command = [*HSIRGB, "review", site.folder, capture.folder, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reviewer:
        try:
            assert "Review at" in reviewer.stdout.readline()
            with console(browser, f"http://127.0.0.1:{port}", site.token()) as page:
                expect(page.locator("#gallery article").nth(24)).to_be_attached()
                page.keyboard.press("Enter")
                expect(page.locator("#gallery .labelled")).to_have_count(1)
        finally:
            reviewer.send_signal(signal.SIGINT)
    gallery = Gallery(site.gallery, 1)
    (labelled,), others = (gallery.page(kind, 100).objects for kind in (True, False))
    assert labelled.label == labelled.material
    assert labelled.confidence <= min(other.confidence for other in others)


@pytest.fixture(scope="module")
def seen(samples, settings, tmp_path_factory):
    """The samples' true materials, each with the decision on it."""
    truth = read_objects(samples.folder / "truth/objects.csv", samples, settings.plant.belt)
    decisions = decide_all(Cell.load(demo_site(tmp_path_factory.mktemp("seen") / "site")), samples, pictures=True)
    return [(truth.materials[number], decision) for number, decision in match(truth, decisions).items()]


def label_all(site, seen, label_of):
    gallery = Gallery(site.gallery, 100)
    gallery.add((str(number), decision) for number, (_, decision) in enumerate(seen))
    for number, (material, _) in enumerate(seen):
        gallery.set_label(number + 1, label_of(number, material))


def test_train_fusion_learns_from_labels_and_keeps_what_it_knew(site, seen, hsirgb):
    assert "no usable labels" in hsirgb("train", "fusion", site.folder, fails=True)
    model = FusionModel.load(site.path("fusion"))
    replace(
        model,
        listed=[each for each in model.listed if each[0] != "PET"] + [e for e in model.listed if e[0] == "PET"][:3],
    ).save(site.path("fusion"))
    label_all(
        site, seen, lambda number, material: "RARE" if number == 0 else "BOTTLE" if material == "PET" else material
    )
    figures = json.loads(hsirgb("train", "fusion", site.folder, "--json"))
    assert (figures["replaced"], figures["too_few_of"]) == (True, ["RARE"])
    assert figures["on_new_labels"]["new"]["hits"] > figures["on_new_labels"]["current"]["hits"]
    assert set(FusionModel.load(site.path("fusion")).card.classes) == {*model.card.classes, "BOTTLE"}


def test_a_new_model_that_does_worse_does_not_replace_the_current_one(site, seen, hsirgb):
    model = FusionModel.load(site.path("fusion"))
    swapped = {"PET": "PE", "PE": "PET"}
    replace(model, listed=[(swapped.get(label, label), named) for label, named in model.listed]).save(
        site.path("fusion")
    )
    before = site.path("fusion").read_bytes()
    label_all(site, seen, lambda number, material: material)
    assert "does worse" in json.loads(hsirgb("train", "fusion", site.folder, "--json"))["kept_because"]
    assert site.path("fusion").read_bytes() == before


def test_pictures_keep_to_their_limit_and_no_label_is_dropped(site, seen):
    gallery = Gallery(site.gallery, 0.5)
    for number in range(400):
        gallery.add([(str(number), seen[number % len(seen)][1])])
        if number % 4 == 0:
            gallery.set_label(number + 1, "PET")
    assert site.gallery.stat().st_size < 0.6e6
    assert len(gallery.labels()) == 100
    assert gallery.page(False, 1).objects[0].photo
