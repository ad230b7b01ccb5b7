import pytest

from helpers import ROOT
from reconbench.errors import UserError
from reconbench.planning.config import read_settings
from reconbench.planning.experiments import ROWS
from reconbench.planning.plan import Plan
from reconbench.planning.settings import PRESETS


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"presett": "smoke"}, "no setting 'presett'. Did you mean 'preset'"),
        ({"preset": "quik"}, "'quik' is not known. Did you mean 'quick'"),
        ({"split": "val1dation"}, "Did you mean 'validation'"),
        ({"dataset": "Furniture"}, "Did you mean 'furniture'"),
        ({"methods": ["gin", "onnet"]}, "Did you mean 'onet'"),
        ({"prepare": {"veiws": "3"}}, "'prepare.veiws'. Did you mean 'views'"),
        (
            {"method_settings": {"gin": {"joint": {"step": 1}}}},
            "gin.joint.step'. Did you mean 'steps'",
        ),
        ({"method_settings": {"gin": {"sketch": {"resnt": {}}}}}, "Did you mean 'resnet'"),
        ({"method_settings": {"gin": {"grid": 30}}}, "grid must be a multiple"),
        ({"method_settings": {"onet": {"queries": {"near": 10**6}}}}, "prepare.queries"),
        ({"method_settings": {"gin": {"queries": {"near": 0, "wide": 0, "ball": 0}}}}, "above 0"),
        ({"budget": 0}, "budget: input should be greater than 0"),
        ({"budget": "nan"}, "budget: input should be a finite number"),
        ({"seeds": 0}, "seeds: give a number of repeats"),
        ({"meshing": {"resolution": 100}}, "times a power of two"),
        ({"meshing": {"points": 100}}, "points: must be a power of two"),
        ({"method_settings": {"curriculum": {"heads": 5}}}, "a multiple of heads"),
        ({"method_settings": {"ifnet": {"encoder": {"levels": [[8]] * 6}}}}, "too many levels"),
        ({"method_settings": {"curriculum-mlp": {}}}, "Did you mean 'voxels32/curriculum-mlp'"),
        ({"scenes": "robto"}, "Did you mean 'robot'"),
        ({"method_settings": {"xnerf": {"widths": [8, 8]}}}, "more widths than stages"),
        ({"archive": "nowhere.deb"}, "archive: .*nowhere.deb does not exist"),
    ],
)
def test_a_mistake_is_named(config, message):
    with pytest.raises(UserError, match=message):
        read_settings(config, ROOT)


def test_text_from_the_command_line_is_converted_and_beats_the_preset():
    gin = {"joint": {"learning_rate": "1e-4"}, "ray_features": "false", "sketch": "null"}
    config = {"seeds": "3", "methods": "gin, onet", "prepare": {"views": "5"}}
    settings = read_settings(config | {"method_settings": {"gin": gin}}, ROOT)
    assert (settings.seeds, settings.methods) == ([0, 1, 2], ["gin", "onet"])
    assert (settings.prepare.views, settings.prepare.image_size) == (5, 64)
    ours = settings.of_row(ROWS["gin"])
    assert (ours.joint.learning_rate, ours.ray_features, ours.sketch) == (1e-4, False, None)
    assert settings.changes() == ["prepare.views=5", "settings of gin"]


def test_settings_reach_the_rows_that_they_name_and_no_others():
    given = {"curriculum": {"hidden": 7}, "voxels32/curriculum": {"margin": 0.3}}
    settings = read_settings({"method_settings": given | {"onet": {"decoder": {"width": 5}}}}, ROOT)
    ablation, other = (
        settings.of_row(ROWS[key]) for key in ("voxels32/curriculum-mlp", "points300/curriculum")
    )
    assert (ablation.hidden, ablation.margin, ablation.decoder) == (7, 0.3, "mlp")
    assert other.hidden == 7 and other.margin != 0.3 and other.task == "points300"
    assert settings.of_row(ROWS["onet"]).decoder.width == 5
    assert settings.of_row(ROWS["voxels32/onet"]).decoder.width != 5


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_plans_every_table(preset):
    plan = Plan(read_settings({"preset": preset, "dataset": "furniture"}, ROOT))
    tables = "table1 table2 voxels points few_shot convergence robustness scenes claims costs"
    assert [name for name in plan.targets if "/" not in name] == [
        f"{n}.csv" for n in tables.split()
    ]
    needs_hub = any(job.stage == "weights" for job in plan.jobs.values())
    assert needs_hub == (preset in ("full", "paper"))
