"""The commands that apply a site's models to files, and measure them."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hsirgb.cli.common import AsJson, Overrides, SiteFolder, open_capture, open_site, show
from hsirgb.errors import InputError

app = typer.Typer()


@app.command()
def classify(
    site: SiteFolder,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A CSV of spectra, an ENVI cube or a COCO file.")],
    out: Annotated[Path, typer.Option(help="The CSV, ENVI class map or COCO results to write.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Apply PLS-DA to spectra or a cube, or the detector to the frames of a COCO file."""
    from hsirgb.commissioning.classify import classify

    show(classify(open_site(site, overrides), source, out), as_json)


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A cube, spectra, COCO file, model, capture or site.")],
    as_json: AsJson = False,
) -> None:
    """Say what was understood of a file."""
    from hsirgb.commissioning.inspection import inspect

    show(inspect(path), as_json)


@app.command()
def evaluate(
    site: SiteFolder,
    out: Annotated[Path, typer.Option(help="A folder for evaluation.json and evaluation.html.")],
    overrides: Overrides = None,
    hsi: Annotated[Path | None, typer.Option(help="Tables 1 and 2: a CSV of spectra, or a capture or cube.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The ENVI classification of that cube.")] = None,
    coco: Annotated[Path | None, typer.Option(help="Table 3: annotated frames.")] = None,
    capture: Annotated[Path | None, typer.Option(help="Tables 4 and 5: a capture.")] = None,
    objects: Annotated[Path | None, typer.Option(help="That capture's reviewed objects.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make the paper's Tables 1 to 5 for a site, from labelled data that it was not trained on."""
    if not (hsi or coco or capture) or bool(capture) != bool(objects):
        raise InputError(
            "give something labelled: --hsi (with --labels for a cube), --coco, or --capture with --objects"
        )
    from hsirgb.commissioning.evaluate_cell import evaluate_cell
    from hsirgb.commissioning.evaluate_sensors import evaluate_hsi, evaluate_rgb
    from hsirgb.commissioning.report import Report
    from hsirgb.site.artefacts import write_file

    opened = open_site(site, overrides)
    data = ", ".join(str(path) for path in (hsi, coco, capture) if path)
    report = Report(f"Evaluation of {site}", f"On {data}. Ranges are 95% Wilson intervals.")
    figures: dict[str, Any] = {}
    if hsi:
        figures |= evaluate_hsi(opened, hsi, labels, report)
    if coco:
        figures |= evaluate_rgb(opened, coco, report)
    if capture and objects:
        figures |= evaluate_cell(opened, open_capture(capture, opened), objects, report)
    write_file(out / "evaluation.json", json.dumps(figures, indent=1))
    report.save(out / "evaluation.html")
    if as_json:
        show(figures, as_json)
    else:
        report.print()
        print(f"The report is {out / 'evaluation.html'}.")
