import pytest
import torch
from torch import nn

from helpers import model_of, trainer_of
from reconbench.data.batches import Needs, input_of
from reconbench.errors import BadFileError, UserError
from reconbench.methods.base import LoopSettings, Method, Phase, Schedule
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.model_cards import ModelCard
from reconbench.training.model_files import load_model, save_model
from reconbench.training.optimisers import Optimiser, orthogonalised

SHORT = {"shape": {"steps": 6}, "joint": {"steps": 6}}


class Walker(Method):
    """One weight that walks right at a constant pace, and whose `iou` peaks on the way."""

    def __init__(self, slope=-1.0):
        super().__init__(None, None)
        self.x, self.slope = nn.Parameter(torch.zeros(())), slope

    def phases(self):
        def loss(batch):
            return {"loss": self.slope * self.x, "iou": -(self.x - 0.4).abs()}

        return [
            Phase(
                "walk",
                Schedule(steps=10, batch_size=2, learning_rate=0.1),
                {self: 1},
                Needs(),
                loss,
            )
        ]


@pytest.mark.parametrize("killed_at", [3, 6, 10])
def test_killed_and_resumed_training_ends_with_the_same_weights(store, tmp_path, killed_at):
    settings = LoopSettings(augment=True, validations=3, validation_views=4)
    unbroken, steps = model_of("gin", **SHORT), []
    trainer_of(unbroken, store, tmp_path, settings=settings).train()

    def progress(share, note):
        steps.append(round(share * 12))
        if len(steps) == killed_at:
            raise KeyboardInterrupt

    checkpoints = Checkpoints(tmp_path / "checkpoint.pt", interval_seconds=0)
    options = {"settings": settings, "checkpoints": checkpoints, "progress": progress}
    with pytest.raises(KeyboardInterrupt):
        trainer_of(model_of("gin", **SHORT), store, tmp_path, **options).train()
    trainer_of(resumed := model_of("gin", **SHORT), store, tmp_path, **options).train()
    assert steps == list(range(1, 13))
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("validations", "budget", "end"), [(5, 1, 0.4), (0, 1, 1.0), (0, 3, 3.0)])
def test_the_best_checkpoint_wins_and_budget_scales_the_steps(
    store, tmp_path, validations, budget, end
):
    settings = LoopSettings(validations=validations, validation_views=2)
    trainer_of(walker := Walker(), store, tmp_path, settings=settings, budget=budget).train()
    assert walker.x.item() == pytest.approx(end, 1e-4)


def test_a_nan_loss_and_a_damaged_checkpoint_are_explained(store, tmp_path):
    with pytest.raises(UserError, match="phase walk became nan"):
        trainer_of(Walker(float("nan")), store, tmp_path).train()
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\3\4 cut short")
    with pytest.raises(BadFileError, match=r"checkpoint\.pt: damaged"):
        trainer_of(Walker(), store, tmp_path).train()


def test_adam_matches_pytorchs():
    torch.manual_seed(0)
    ours, theirs, x = nn.Linear(20, 20), nn.Linear(20, 20), torch.randn(8, 20)
    theirs.load_state_dict(ours.state_dict())
    schedule = Schedule(
        steps=5, batch_size=2, learning_rate=0.01, betas=(0.5, 0.9), weight_decay=0.1
    )
    optimiser = Optimiser(Phase("a", schedule, {ours: 1}, Needs(), None), 5)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, (0.5, 0.9), weight_decay=0.1)
    for step in range(5):
        optimiser.minimise(ours(x).square().mean(), step)
        reference.zero_grad()
        theirs(x).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.logspace(0, 1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised([3 * matrix.T, matrix])[1] @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-5, rtol=0)  # float32
    assert values.diag().min() > 0.65 and values.diag().max() < 1.25


def test_a_model_file_is_complete_and_other_files_are_refused(store, tmp_path):
    model, points = model_of("gin").eval(), torch.rand(1, 50, 3) - 0.5
    details = {"split_digest": "abc", "parameters": 1, "oracle": False, "level": 0.25}
    settings = model.settings.model_dump(mode="json")
    card = ModelCard(method="gin", settings=settings, camera=model.camera, **details)
    save_model(path := tmp_path / "gin.safetensors", model, card)
    loaded, read = load_model(path)
    assert read == card
    assert torch.equal(*(each.field(input_of(store.shapes[0]))(points) for each in (model, loaded)))
    path.write_bytes(path.read_bytes().replace(b'version\\": 2', b'version\\": 9'))
    with pytest.raises(BadFileError, match="model format 9"):
        load_model(path)
    torch.save(model.state_dict(), path)
    with pytest.raises(BadFileError, match="not a readable"):
        load_model(path)
