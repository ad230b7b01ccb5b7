"""The `reconbench` command. Each subcommand imports what it needs, so that --help is instant."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from reconbench.errors import UserError
from reconbench.scoring.protocols import METRICS, PROTOCOLS
from reconbench.startup import importing

app = typer.Typer(
    help="Train, score and compare 3D reconstruction methods.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
ProtocolName = StrEnum("ProtocolName", list(PROTOCOLS))  # type: ignore[misc]
EngineName = StrEnum("EngineName", ["torch", "minkowski"])
Axis = StrEnum("Axis", ["x", "y", "z", "-x", "-y", "-z"])
Format = StrEnum("Format", ["ply", "obj", "off", "stl", "glb"])
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
DepthUnit = Annotated[float | None, Option(min=1e-9, help="Metres per stored depth value.")]
CheckConsistency = Annotated[bool, Option(help="Refuse a scene whose views disagree.")]
Plugins = Annotated[list[Path] | None, Option("--plugin", help="A file that defines the method.")]


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[
        list[str] | None, Argument(help="For Snakemake, as in: --cores all results/table1.csv")
    ] = None,
    init: Annotated[
        bool, Option("--init", help="Only write a commented config.yaml and a SLURM profile.")
    ] = False,
) -> None:
    """Run the workflow in this folder, with its config.yaml if it has one."""
    from reconbench.commands.run import run, write_templates

    if not init:
        # As typed, since the parser drops a `--`.
        run(sys.argv[sys.argv.index("run") + 1 :])
    print(f"Wrote {' and '.join(map(str, write_templates()))}")


@app.command()
def clean(
    settings: Annotated[
        list[str] | None, Argument(help="Those of your runs, as in: preset=full seeds=3")
    ] = None,
    configfile: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Instead of ./config.yaml.")
    ] = None,
    directory: Annotated[Path, Option(help="The folder that holds work/.")] = Path(),
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    _: Annotated[bool, Option("--config", hidden=True)] = False,  # typed from habit
) -> None:
    """Show what work/ holds, and offer to delete what these settings do not use."""
    with importing():
        from rich.filesize import decimal

        from reconbench.commands.clean import (
            delete_jobs,
            format_overview,
            read_user_config,
            take_inventory,
        )

    config = read_user_config(configfile, settings or [])
    with take_inventory(config, directory) as inventory:
        print(format_overview(inventory))
        if not (unused := [job for job in inventory.jobs if not job.is_used]):
            print("Nothing is unused.")
            return
        size, preset = decimal(sum(job.size for job in unused)), config.get("preset", "quick")
        question = f"Delete the {size} that these settings, at the preset {preset}, do not use?"
        if yes or typer.confirm(question):
            print(f"Freed {decimal(delete_jobs(unused))}.")


@app.command()
def reconstruct(
    model: Annotated[Path, Argument(help="A file from results/models.")],
    inputs: Annotated[list[Path], Argument(help="Images, voxels or points, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="A mesh, or a folder for several.")],
    kind: Annotated[Format, Option("--format", help="Of the meshes in a folder.")] = Format.ply,
    resolution: Annotated[int, Option(help="Cells across: 32, 64, 128, 256 or 512.")] = 128,
    up: Annotated[Axis, Option(help="The upright axis of voxels or points.")] = Axis.y,
    as_is: Annotated[bool, Option("--as-is", help="Do not centre or scale the input.")] = False,
    plugins: Plugins = None,
) -> None:
    """Make a mesh from an image, voxels or points."""
    with importing():
        from reconbench.commands.destinations import destinations
        from reconbench.commands.reconstruct import Reconstructor

    targets, failures = destinations(inputs, output, f".{kind}"), 0
    mesh_of = Reconstructor(model, resolution, up.value, as_is, plugins or ())  # type: ignore[arg-type]
    outcomes = mesh_of.write_each(targets)
    for _, outcome in zip(_with_progress(list(targets), "Meshing"), outcomes, strict=True):
        if isinstance(outcome, UserError):
            print(f"reconbench: {outcome}", file=sys.stderr)
            failures += 1
        else:
            _warn(outcome)
    if len(targets) > 1:
        print(f"Wrote {len(targets) - failures} of {len(targets)} meshes to {output}")
    raise typer.Exit(min(failures, 1))


@app.command()
def render(
    model: Annotated[Path, Argument(help="A file from results/models/scenes.")],
    scene: Annotated[Path, Argument(help="One RGB-D scene's folder, or its .h5 file.")],
    output: Annotated[
        Path, Option("--output", "-o", help="A picture (.png, .jpg) or a turntable (.gif, .webp).")
    ],
    view: Annotated[
        int | None, Option(min=1, help="Whose camera; by default the held-out view's.")
    ] = None,
    frames: Annotated[int, Option(min=2, max=200, help="Of a turntable.")] = 24,
    width: Annotated[int | None, Option(min=16, max=4096, help="In pixels.")] = None,
    depth_unit: DepthUnit = None,
    check_consistency: CheckConsistency = True,
    engine: Annotated[EngineName, Option(help="The sparse engine.")] = EngineName.torch,
    plugins: Plugins = None,
) -> None:
    """Draw new views of an RGB-D scene."""
    with importing():
        from reconbench.commands.render import render

    options = view, frames, width, engine.value, depth_unit, plugins or ()
    track = partial(_with_progress, verb="Drawing")
    _warn(render(model, scene, output, *options, track, check_consistency))


@app.command()
def score(
    predicted: Annotated[Path, Argument(help="A mesh, or a folder of meshes.")],
    truth: Annotated[Path, Argument(help="A mesh, or a folder with the same names.")],
    protocol: Annotated[ProtocolName, Option(help="The convention.")] = ProtocolName["gin"],
    samples: Annotated[int, Option(min=100, max=10**7, help="Per surface.")] = 100_000,
    as_json: AsJson = False,
) -> None:
    """Score meshes as given, in the truth's normalised frame."""
    with importing():
        from reconbench.scoring.pairs import score

    scores = score(predicted, truth, protocol.value, samples)
    _warn(scores["warnings"])
    if as_json:
        print(json.dumps(scores))
        return
    for metric in METRICS:
        print(f"{metric.upper():4}{scores[metric]:.4g}")
    if solid_scores := scores.get("solid_truth"):
        values = ", ".join(f"{metric.upper()} {solid_scores[metric]:.4g}" for metric in METRICS)
        print(f"Against the solid truth, which tables use: {values}.")
    convention = PROTOCOLS[protocol.value]
    print(f"Protocol {protocol.value}: CD is the {convention.chamfer}; {samples:,} samples.")
    if truth.is_dir() or scores["failures"]:
        counts = f"Shapes: {scores['shapes']}; empty or missing: {scores['failures']}"
        print(f"{counts}. Mean over {convention.averaging}.")


@app.command()
def inspect(
    file: Annotated[
        Path, Argument(help="A mesh, points, voxels, an image, an RGB-D scene or a model file.")
    ],
    as_json: AsJson = False,
    solid: Annotated[Path | None, Option(help="Write the mesh's watertight truth here.")] = None,
    depth_unit: DepthUnit = None,
    check_consistency: CheckConsistency = True,
) -> None:
    """Show how a file is read."""
    with importing():
        from reconbench.commands.inspect import inspect

    facts = inspect(file, solid, depth_unit, check_consistency)
    if as_json:
        print(json.dumps(facts))
        return
    _warn(facts.pop("warnings"))
    for name, value in facts.items():
        print(f"{name:12}{_shown(value)}")


@app.command()
def check(
    method: Annotated[str, Argument(help="A method's name, or a plugin's file.")],
    plugins: Plugins = None,
) -> None:
    """Prove that a method trains, saves, reloads and predicts the same."""
    with importing():
        from reconbench.commands.check import checked_rows

    for row in checked_rows(method, plugins or ()):
        print(f"{row} trains, saves, reloads and predicts the same")


@app.command()
def track(
    tracking_uri: Annotated[
        str | None, Option(envvar="RECONBENCH_TRACKING_URI", help="Instead of results/mlflow.db.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", help="Print only errors.")] = False,
) -> None:
    """Send this folder's run records to MLflow now, running jobs included."""
    from reconbench.reporting.replay import replay

    count = replay(tracking_uri or None)
    if not quiet:
        print(f"Records sent: {count}")


def _with_progress(items: Sequence[Any], verb: str) -> Iterable[Any]:
    if len(items) < 2 or not sys.stdout.isatty():
        return items
    from rich.progress import track

    return track(items, verb, transient=True)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(value)
    if isinstance(value, list):
        return (" to " if isinstance(value[0], list) else ", ").join(map(_shown, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def main() -> None:
    # Threads that spin while they wait take several times as long beside a busy core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # As stderr does, for names that the locale cannot encode.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="reconbench")
    except (UserError, OSError) as error:
        sys.exit(f"reconbench: {error}")
