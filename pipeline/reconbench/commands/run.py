"""Snakemake on the workflow that comes with the package, in any folder."""

import contextlib
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NoReturn

import platformdirs

from reconbench.errors import UserError
from reconbench.interrupts import disable_keyboard_interrupt
from reconbench.planning.command_line import (
    CONFIG_FILE_OPTIONS,
    CONFIG_FILES_VARIABLE,
    extract_option,
    validate_config_option,
)

BUNDLED = Path(__file__).parents[1] / "bundled"  # in a checkout, links to the files at its top
CONFIG, PROFILE = Path("config.yaml"), Path("profiles/slurm")


def run(arguments: list[str]) -> NoReturn:
    """Run Snakemake in this process, so that signals and the exit status are its own."""
    disable_keyboard_interrupt()  # until the first job starts
    validate_config_option(arguments)
    if not PROFILE.exists():
        named = re.compile(rf"(--profile=)?{PROFILE}/?")
        arguments = [
            f"{found[1] or ''}{BUNDLED / PROFILE}" if (found := named.fullmatch(word)) else word
            for word in arguments
        ]
    # Snakemake would read these before the Snakefile, and report their faults as tracebacks.
    uses, arguments = extract_option(arguments, CONFIG_FILE_OPTIONS)
    config_files = [Path(name) for names in uses for name in names] or find_default_config()
    if not config_files:
        print(f"There is no {CONFIG} here; `reconbench run --init` writes one.", file=sys.stderr)
    os.environ[CONFIG_FILES_VARIABLE] = json.dumps([str(path.absolute()) for path in config_files])
    _redirect_read_only_cache(arguments)

    from snakemake.cli import main

    sys.argv = ["snakemake", "--snakefile", str(BUNDLED / "Snakefile"), *arguments]
    sys.exit(main())


def _redirect_read_only_cache(arguments: list[str]) -> None:
    """Give Snakemake and Numba a cache in the project if the user's cache is not writable."""
    user_cache = platformdirs.user_cache_path()
    with contextlib.suppress(OSError):
        (user_cache / "snakemake").mkdir(parents=True, exist_ok=True)
    if os.access(user_cache / "snakemake", os.W_OK):
        return
    # Downloads that a container image holds must still be found.
    for variable, name in (("RECONBENCH_CACHE", "reconbench"), ("HF_HOME", "huggingface")):
        if os.access(user_cache / name, os.R_OK):
            os.environ.setdefault(variable, str(user_cache / name))
    uses, _ = extract_option(arguments, ("--directory", "-d"))
    project = Path(*uses[-1][:1]) if uses else Path()
    os.environ["XDG_CACHE_HOME"] = str(project.absolute() / ".snakemake/cache")


def find_default_config() -> list[Path]:
    """Return the current directory's configuration file, in a list that is empty without one."""
    return [CONFIG] if CONFIG.exists() else []


def write_templates() -> list[Path]:
    """The commented settings and the cluster's profile, where they are not there yet."""
    missing = [path for path in (CONFIG, PROFILE / CONFIG) if not path.exists()]
    if not missing:
        raise UserError(f"{CONFIG} and {PROFILE} are here already, and were left as they are")
    for path in missing:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(BUNDLED / path, path)
    return missing
