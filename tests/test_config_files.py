"""Configuration files and --config, as people really write them."""

import pytest

from helpers import ROOT
from reconbench.errors import UserError
from reconbench.planning.command_line import validate_config_option
from reconbench.planning.config import list_setting_warnings, read_settings
from reconbench.planning.config_files import read_config_files
from reconbench.planning.plan import Plan

CONFIG_TEXT = "# réglages\npreset: smoke\nmethods: [gin, onet]\nprepare:\n  views: 3\n"
CONFIG = {"preset": "smoke", "methods": ["gin", "onet"], "prepare": {"views": 3}}
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(12)
)


def read_config(directory, content):
    path = directory / "config.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_config_files([path])


@pytest.mark.parametrize(
    "content",
    [
        CONFIG_TEXT.encode("utf-8-sig"),
        CONFIG_TEXT.encode("utf-16"),
        CONFIG_TEXT.replace("\n", "\r\n"),
        CONFIG_TEXT.replace("\n", "\r"),
        f"---\n{CONFIG_TEXT}...\n",
        CONFIG_TEXT.replace("\n", " \t\n"),
        CONFIG_TEXT.replace("preset: ", "preset:\t"),
        '{\n\t"preset": "smoke", "methods": ["gin", "onet"], "prepare": {"views":3}\n}',
    ],
)
def test_ordinary_variants_read_as_the_clean_file(tmp_path, content):
    assert read_config(tmp_path, content) == CONFIG


@pytest.mark.parametrize("content", ["", "# preset: smoke\n", "---\n"])
def test_file_without_settings_is_empty(tmp_path, content):
    assert read_config(tmp_path, content) == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("budget: 1\nseeds: 2\nbudget: 3\n", "line 3: duplicate key 'budget', which line 1"),
        ("prepare: {views: 1, views: 2}", "duplicate key 'views'"),
        ("a: " + "[" * 600 + "]" * 600, "limit of 32 levels"),
        ("a: " + "[" * 40 + "]" * 40, "limit of 32 levels"),
        ("a: &a {b: *a}", "anchor contains itself"),
        (ALIAS_BOMB, "limit of 100,000 values"),
        ("prepare:\n\tviews: 3\n", "line 2: starts with a tab"),
        ("preset:\xa0smoke\nseeds: 2\n", "line 1: holds a non-breaking space"),
        ("```yaml\npreset: smoke\n```\n", "line 1: a Markdown code fence"),
        ("seeds: 2\npreset=smoke\n", "line 2: expected `name: value`"),
        (CONFIG_TEXT.encode("latin-1"), "save it as UTF-8"),
        ("preset:smoke\n", "name: value"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: not valid YAML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faulty_file_is_refused_in_one_line(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"config\.yaml: .*{message}") as refusal:
        read_config(tmp_path, content)
    assert "\n" not in str(refusal.value)


def test_reported_duplicate_key_is_refused():
    with pytest.raises(UserError, match="duplicate key"):
        read_config_files([ROOT / "tests/reported/config_duplicate_key.yaml"])


def test_names_that_resemble_other_types_stay_text(tmp_path):
    text = "novel_classes: [no, 010, 1.10, 2024-05-01, 1:30]\nlpips: no\nbudget: 0.50\nseeds: 010"
    settings = read_settings(read_config(tmp_path, text), ROOT)
    assert settings.novel_classes == ["no", "010", "1.10", "2024-05-01", "1:30"]
    assert (settings.lpips, settings.budget, len(settings.seeds)) == (False, 0.5, 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "cluster.most_minutes=240"], "'cluster={most_minutes: 240}'"),
        (["-C", "method_settings.gin.grid=8"], "'method_settings={gin: {grid: 8}}'"),
        (["--config", "seeds=2", "results/table1.csv"], "name targets before --config"),
        (["--config", "seeds=2", "-n", "--config", "budget=2"], "more than once"),
        (["--config", "methods=[gin,", "onet]"], "quote the whole setting"),
    ],
)
def test_faulty_config_option_is_explained(arguments, message):
    with pytest.raises(UserError) as refusal:
        validate_config_option(arguments)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "config",
    [{"seeds": 10**9}, {"seeds": list(range(101))}, {"prepare": {"views": 10**9}}, {"gpus": 10**6}],
)
def test_absurd_count_is_refused(config):
    with pytest.raises(UserError, match=f"setting {next(iter(config))}"):
        read_settings(config, ROOT)


def test_methods_selects_one_row_by_its_task():
    methods = ["points300/convonet", "image/onet"]
    settings = read_settings({"preset": "smoke", "methods": methods}, ROOT)
    selected = [key for key, row in settings.rows.items() if settings.includes(row)]
    assert sorted(selected) == ["onet", "points300/convonet"]


def test_external_row_that_methods_omits_is_reported(tmp_path):
    config = {"external": {"mine": tmp_path}, "methods": ["onet"]}
    (warning,) = list_setting_warnings(read_settings(config, ROOT))
    assert "add mine to methods" in warning
    assert list_setting_warnings(read_settings(config | {"methods": ["mine"]}, ROOT)) == []


def test_scene_error_refuses_only_targets_with_scenes():
    plan = Plan(read_settings({"preset": "full", "dataset": "synthetic", "lpips": False}, ROOT))
    plan.require_target("table1.csv")
    for target in ("scenes.csv", "claims.csv", "costs.csv", "models/scenes/xnerf.safetensors"):
        with pytest.raises(UserError, match="xnerf trains with it"):
            plan.require_target(target)
