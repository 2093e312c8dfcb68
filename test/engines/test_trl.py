"""examples/trl_grpo.py beside TRL's own trainer."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / ".venv" / "engines" / "trl"))
torch = pytest.importorskip("torch")
pytest.importorskip("trl", reason="TRL is not installed; scripts/setup-engines does that")

example = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "trl_grpo.py")))


def loss_and_gradients(trainer, batch):
    trainer.model.zero_grad()
    loss = trainer.compute_loss(trainer.model, batch)
    loss.backward()
    return loss, torch.cat([each.grad.flatten() for each in trainer.model.parameters()])


def test_it_trains_smollm2_with_trls_losses_and_gradients(tmp_path, monkeypatch):
    settings = {"max_steps": 1, "max_completion_length": 4, "per_device_train_batch_size": 4}
    options = {"temperature": 0.9, "entropy_coef": 0.01, "gradient_checkpointing": False}
    try:
        trainer = example.new_trainer(
            example.SampGRPOTrainer, str(tmp_path), optim="sgd", **settings, **options
        )
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    batches, compute_loss = [], trainer.compute_loss
    trainer.compute_loss = lambda *given, **named: (
        batches.append(given[1]) or compute_loss(*given, **named)
    )
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()
    assert not trainer.model.lm_head.weight.equal(before)

    batch = batches[0]
    batch["completion_mask"][0, 2:] = 0
    ours = loss_and_gradients(trainer, batch)
    monkeypatch.delattr(example.SampGRPOTrainer, "_get_per_token_logps_and_entropies")
    theirs = loss_and_gradients(trainer, batch)
    tolerance = 0.05 if trainer.args.bf16 else 1e-4
    assert ours[0].item() == pytest.approx(theirs[0].item(), rel=tolerance)
    assert 0 < (ours[1] - theirs[1]).norm() < tolerance * theirs[1].norm()
