"""What the plugin takes over from an SGLang, a GPU or kernels that are not as they should be."""

import collections
import functools
import logging
import os
import pkgutil
from types import SimpleNamespace

import pytest
from sglang_support import PACKAGES, torch

# isort: split
import sglang
import sglang_batches as batches
import tvm_ffi
from checks import fallbacks, plant, replacing
from sglang.kernels.ops.speculative import spec_tree
from sglang.srt import plugins, runtime_context
from sglang.srt.layers import sampler as sampler_module
from sglang.srt.speculative import eagle_utils

from samp import _engines
from samp._engines.sglang import hooks, parts, programs, start_up, watched
from samp._engines.sglang.parts import EDITS, LOGPROBS, SAMPLING, VERIFICATION

EVERYTHING = {SAMPLING, EDITS, VERIFICATION, LOGPROBS}
ALL_THREE = "sampling, verification and log-probabilities"


@pytest.fixture(scope="module", autouse=True)
def _process():
    batches.start()


@pytest.fixture(autouse=True)
def _anew(monkeypatch):
    monkeypatch.setenv("SAMP_SGLANG", "1")
    monkeypatch.setattr(parts, "taken", set())
    monkeypatch.setattr(start_up, "_checked", {})
    _engines.log_fallback.cache_clear()


@pytest.fixture
def _without_kernels(monkeypatch):
    monkeypatch.setattr(_engines, "warm_up", lambda _: {})


@pytest.fixture
def assert_takes(caplog, monkeypatch):
    """Starts a server that speculates, with a sampler for the model and one for the drafter."""

    def check(taken, warned, cause="", **settings):
        with batches.speculating(nodes=3, steps=2, **settings):
            sampler = sampler_module.create_sampler()
            assert parts.taken == taken
            assert (type(sampler) is sampler_module.Sampler) == (SAMPLING not in taken)
            assert fallbacks(caplog) == warned
            assert cause in caplog.text
            monkeypatch.setenv("SAMP_SGLANG", "strict")
            if warned:
                with pytest.raises(_engines.StrictError, match=warned[0]):
                    sampler_module.create_sampler()
            else:
                sampler_module.create_sampler()

    return check


def test_samp_runs_on_sglangs_tvm_ffi():
    [metadata] = PACKAGES.glob("sglang-*/METADATA")
    assert f"apache-tvm-ffi=={tvm_ffi.__version__}\n" in metadata.read_text()
    assert programs.best_at_nodes(torch.eye(3)).tolist() == [0, 1, 2]


# Installation


@pytest.fixture
def load(monkeypatch):
    """Runs SGLang's plugin loader again, and gives the targets that have hooks."""

    def run():
        monkeypatch.setattr(plugins, "_plugins_loaded", False)
        monkeypatch.setattr(plugins.HookRegistry, "_hooks", collections.defaultdict(list))
        plugins.load_plugins()
        return set(plugins.HookRegistry._hooks)

    return run


def test_the_variable(load, monkeypatch):
    assert load() == {*hooks._HOOKS, hooks._START}
    monkeypatch.setenv("SAMP_SGLANG", "yes")
    with pytest.raises(SystemExit, match="SAMP_SGLANG: expected 0, 1 or strict, got 'yes'"):
        load()
    monkeypatch.delenv("SAMP_SGLANG")
    assert not load()


@pytest.mark.parametrize("target", [*hooks._HOOKS, hooks._START])
def test_no_hook_is_installed_if_one_has_no_target(load, monkeypatch, caplog, target):
    owner, name = target.rsplit(".", 1)
    monkeypatch.delattr(pkgutil.resolve_name(owner), name)
    assert not load()
    assert fallbacks(caplog) == ["sampling and verification"]
    assert name in caplog.text
    # The processes that SGLang starts next say nothing.
    assert os.environ["SAMP_SGLANG"] == "0"
    monkeypatch.setenv("SAMP_SGLANG", "strict")
    with pytest.raises(SystemExit, match=name):
        load()


def test_no_hook_acts_if_sglang_fails_to_apply_one(assert_takes, monkeypatch):
    monkeypatch.setattr(eagle_utils, "_tree_accept", eagle_utils._tree_accept.__wrapped__)
    assert_takes(set(), [ALL_THREE], "_tree_accept failed")


# Other versions


@pytest.mark.usefixtures("_without_kernels")
@pytest.mark.parametrize(
    ("path", "old", "new", "taken", "warned"),
    [
        ("layers/sampler.py", "# Standard path", "# Usual path", EVERYTHING, []),
        ("speculative/eagle_utils.py", "batch.maybe_evict_swa()", "pass", EVERYTHING, []),
        (
            "layers/sampler.py",
            "probs = logits\n",
            "probs = logits**2\n",
            {VERIFICATION, LOGPROBS},
            [SAMPLING],
        ),
        (
            "layers/logprob_processor.py",
            "gathered_logits / temperatures",
            "gathered_logits",
            {SAMPLING, EDITS, VERIFICATION},
            [LOGPROBS],
        ),
        ("sampling/penalties.py", "value=-1", "value=-2", EVERYTHING - {EDITS}, [EDITS]),
        (
            "arg_groups/fields/spec.py",
            "    speculative_token_map:",
            "    draft_temperature: float = 1.0\n    speculative_token_map:",
            {SAMPLING, EDITS, LOGPROBS},
            [VERIFICATION],
        ),
        (
            "sampling/sampling_params.py",
            "    min_p: float",
            "    typical_p: float = 1.0\n    min_p: float",
            set(),
            [ALL_THREE],
        ),
    ],
)
def test_changed_code(assert_takes, monkeypatch, tmp_path, path, old, new, taken, warned):
    for file in {each.path for watches in watched.PARTS.values() for each in watches}:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_bytes((PACKAGES / "sglang" / file).read_bytes())
    file = tmp_path / "srt" / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    monkeypatch.setattr(_engines.fingerprints, "source_folder", lambda _: tmp_path)
    monkeypatch.setattr(start_up, "_changes", functools.cache(start_up._changes.__wrapped__))
    monkeypatch.setattr(sglang, "__version__", "1.0.1" if warned else "7.0.0.dev1")
    assert_takes(taken, warned, path if warned else "")


def test_an_old_gpu(assert_takes, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 5))
    with runtime_context.get_device().override(device="cuda"):
        assert_takes(set(), [ALL_THREE], "sm_75")


# Kernels


@pytest.mark.parametrize(
    ("program", "spoil", "part"),
    [
        # The draws lose their top-p, and the log-probabilities their temperature.
        ("draw", replacing(5, lambda top_p: top_p if top_p is None else top_p + 1), SAMPLING),
        ("draw_at_nodes", replacing(6, torch.ones_like), VERIFICATION),
        ("logprobs", replacing(1, torch.ones_like), LOGPROBS),
        # No token was seen, no request is too short, or none has a bias.
        ("edit_and_draw", replacing(2, torch.zeros_like), EDITS),
        ("edit_and_choose", replacing(7, torch.zeros_like), EDITS),
        ("edit", replacing(12, torch.zeros_like), EDITS),
        ("score_prompt", replacing(0, torch.zeros_like), LOGPROBS),
        # No draft counts in the penalties.
        ("best_at_nodes", replacing(2, torch.zeros_like), VERIFICATION),
        ("paths", replacing(3, torch.zeros_like), VERIFICATION),
        # No node has a child.
        ("walk", replacing(3, lambda links: torch.full_like(links, -1)), VERIFICATION),
    ],
)
def test_a_wrong_kernel(assert_takes, monkeypatch, program, spoil, part):
    plant(monkeypatch, getattr(programs, program), spoil)
    assert_takes(EVERYTHING - {part, EDITS if part == SAMPLING else None}, [part], "is wrong")


def test_a_kernel_that_does_not_compile(assert_takes, monkeypatch):
    plant(monkeypatch, programs.reject, replacing(1, lambda request: request.float()))
    rejects = {"speculative_use_rejection_sampling": True}
    assert_takes({SAMPLING, EDITS, LOGPROBS}, [VERIFICATION], "does not compile", **rejects)


@pytest.mark.usefixtures("_without_kernels")
def test_what_one_rank_leaves_all_leave(assert_takes, monkeypatch):
    def all_gather(found, own, group):
        assert group == "on the host"
        found[:] = own, {SAMPLING: "rank 1 has a fault"}

    ranks = SimpleNamespace(tp_group=SimpleNamespace(world_size=2, cpu_group="on the host"))
    context = SimpleNamespace(**vars(runtime_context) | {"get_parallel": lambda: ranks})
    monkeypatch.setattr(start_up, "runtime_context", context)
    monkeypatch.setattr(torch.distributed, "all_gather_object", all_gather)
    assert_takes({VERIFICATION, LOGPROBS}, [SAMPLING], "rank 1 has a fault")


def test_parts_that_are_left_run_sglangs_code(monkeypatch):
    """Without its programs, samp's code would raise."""
    monkeypatch.setattr(_engines, "warm_up", lambda calls: dict.fromkeys(calls, "a fault"))
    fields = batches.Batch([batches.request({"top_k": 1}, return_logprob=True)]).fields()
    draft = torch.tensor([[0, 1, 5]])
    with batches.speculating(nodes=3, steps=2):
        sampler = sampler_module.create_sampler()
    for name in "greedy", "best_at_nodes", "logprobs":
        monkeypatch.delattr(programs, name)
    monkeypatch.setattr(spec_tree, "_is_xpu", True)
    logits = torch.eye(batches.VOCABULARY)[1:4]
    assert batches.decode(sampler, fields, logits[:1])[0].tolist() == [1]
    tree = batches.trees([[-1, 0, 1]], draft, fields.seq_lens, 2)
    assert batches.verify(tree, fields, logits)[0].tolist() == [[1, 2, -1]]


def test_news_reaches_a_log_that_a_file_configures(monkeypatch):
    """Such a file turns off the loggers that exist, and may give handlers to SGLang's alone."""
    records, handler, own = [], logging.Handler(), logging.getLogger("sglang")
    handler.emit = records.append
    monkeypatch.setattr(own, "handlers", [handler])
    monkeypatch.setattr(own, "level", logging.INFO)
    monkeypatch.setattr(_engines.logger, "disabled", True)
    plant(monkeypatch, programs.greedy, replacing(0, torch.neg))
    sampler_module.create_sampler()
    assert [each.getMessage().split()[1] for each in records] == ["compiled", "leaves"]
