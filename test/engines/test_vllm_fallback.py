"""What the plugin leaves to vLLM: on another version, for some settings, and after a fault."""

from vllm_traffic import (  # isort: skip
    LIKELY,
    Model,
    compare_step,
    fallbacks,
    fresh_start,  # noqa: F401
    make_rig,
    private_cache,  # noqa: F401
    run_traffic,
    start,
)

import shutil
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import vllm
from vllm.distributed import parallel_state
from vllm.sampling_params import SamplingParams
from vllm.v1.worker import worker_base
from vllm.v1.worker.gpu.sample import logprob, prompt_logprob, sampler
from vllm.v1.worker.gpu.spec_decode import rejection_sampler

import samp
import samp.vllm
from samp import _engines
from samp._check.trial import Trial
from samp._engines import fingerprints
from samp._engines.vllm.calls import DRAFTING, SAMPLING, SCORING, VERIFICATION
from samp._engines.vllm.drafter import Drafter
from samp._engines.vllm.programs import SETTINGS
from samp._engines.vllm.watched import PARTS

GPU, ALL = "v1/worker/gpu/", {SAMPLING, VERIFICATION, SCORING, DRAFTING}
SOURCE = fingerprints.source_folder("vllm")


def taken(rig):
    """The parts that samp has."""
    is_ours = {
        SAMPLING: rig.sampler is not rig.their_sampler,
        VERIFICATION: rig.rejection_sampler is not rig.their_verifier,
        SCORING: prompt_logprob.compute_topk_scores is not logprob.compute_topk_scores,
        DRAFTING: isinstance(getattr(rig.speculator, "sample_draft", None), Drafter),
    }
    if not is_ours[SCORING]:
        assert sampler.compute_topk_scores is logprob.compute_topk_scores
        assert rejection_sampler.compute_topk_scores is logprob.compute_topk_scores
    return {part for part, each in is_ours.items() if each}


def assert_left(rig, caplog, part, cause):
    assert taken(rig) == (set() if part == SAMPLING else ALL - {part})
    [warning] = fallbacks(caplog)
    assert warning.startswith(f"samp leaves {part} to vLLM's own code: ")
    assert cause in warning


@pytest.fixture
def alter(tmp_path, monkeypatch):
    """Has the plugin read a copy of vLLM's source, and changes a text in that."""
    for path in {each.path for watches in PARTS.values() for each in watches}:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCE / path, tmp_path / path)
    monkeypatch.setattr(fingerprints, "source_folder", lambda _: tmp_path)

    def replace(path, old, new):
        text = (tmp_path / path).read_text()
        assert old in text
        (tmp_path / path).write_text(text.replace(old, new, 1))

    return replace


def test_the_same_code_runs_under_any_version(alter, monkeypatch, caplog):
    monkeypatch.setenv("SAMP_VLLM", "strict")
    monkeypatch.setattr(vllm, "__version__", "0.99.0rc1.dev7")
    alter(GPU + "sample/sampler.py", "class Sampler:", 'class Sampler:  # New.\n    """New."""')
    alter(
        GPU + "model_runner.py", "time_before_load = ", "unrelated()\n        time_before_load = "
    )
    alter(GPU + "input_batch.py", "class InputBatch:", "class InputBatch:\n    unrelated: int")
    assert taken(make_rig(drafts=2)) == ALL
    assert fallbacks(caplog) == []


CHANGES = {
    "_penalties_kernel in v1/worker/gpu/sample/penalties.py changed": (
        *(SAMPLING, GPU + "sample/penalties.py"),
        *("-= freq_penalty", "+= freq_penalty"),
    ),
    "SamplingParams.top_a in sampling_params.py is new": (
        *(SAMPLING, "sampling_params.py"),
        *("    min_p: float = 0.0\n", "    min_p: float = 0.0\n    top_a: float = 0.0\n"),
    ),
    "Sampler in v1/worker/gpu/sample/sampler.py changed": (
        *(SAMPLING, GPU + "sample/sampler.py"),
        *("self.compute_nans =", "self.top_a = envs.VLLM_TOP_A\n        self.compute_nans ="),
    ),
    "GPUModelRunner.sample in v1/worker/gpu/model_runner.py changed": (
        *(SAMPLING, GPU + "model_runner.py"),
        *("self.sampler(logits, input_batch)", "self.sampler(logits, input_batch, top_a)"),
    ),
    "UvaBufferPool in v1/worker/gpu/buffer_utils.py is missing": (
        *(SAMPLING, GPU + "buffer_utils.py"),
        *("class UvaBufferPool", "class Pool"),
    ),
    "SpeculativeConfig.draft_top_k in config/speculative.py is new": (
        *(VERIFICATION, "config/speculative.py"),
        *("class SpeculativeConfig:", "class SpeculativeConfig:\n    draft_top_k: int = 0"),
    ),
    "_gather_draft_sampled_kernel in v1/worker/gpu/spec_decode/rejection_sampler.py changed": (
        *(VERIFICATION, GPU + "spec_decode/rejection_sampler.py"),
        *("local_pos < prefill_len", "local_pos <= prefill_len"),
    ),
    "DraftModelSpeculator.sample_draft in v1/worker/gpu/spec_decode/speculator.py changed": (
        *(DRAFTING, GPU + "spec_decode/speculator.py"),
        *("sampled = greedy_argmax(logits)", "sampled = greedy_argmax(logits + self.bias)"),
    ),
    "CHUNK_SIZE in v1/worker/gpu/sample/prompt_logprob.py changed": (
        *(SCORING, GPU + "sample/prompt_logprob.py"),
        *("CHUNK_SIZE = 1024", "CHUNK_SIZE = 2048"),
    ),
}


@pytest.mark.parametrize("cause", CHANGES, ids=lambda each: each.split()[0])
def test_a_change_leaves_its_part_to_vllm(alter, monkeypatch, caplog, cause):
    part, *change = CHANGES[cause]
    alter(*change)
    assert_left(make_rig(drafts=2), caplog, part, f"since {vllm.__version__}, {cause}")
    monkeypatch.setenv("SAMP_VLLM", "strict")
    with pytest.raises(_engines.StrictError, match=cause):
        make_rig(drafts=2)


def test_a_changed_verifier_is_nothing_to_a_server_without_drafts(alter, caplog):
    alter(GPU + "spec_decode/rejection_sampler.py", "class RejectionSampler", "class Verifier")
    assert taken(make_rig()) == {SAMPLING, SCORING}
    assert fallbacks(caplog) == []


@pytest.mark.parametrize(
    ("part", "name"),
    [
        (SAMPLING, "samp._engines.vllm.settings.UvaBufferPool"),
        (SCORING, "vllm.v1.worker.gpu.sample.prompt_logprob.CHUNK_SIZE"),
        (VERIFICATION, "samp._engines.vllm.verifier.FusedVerifier"),
    ],
)
def test_an_error_leaves_its_part_untouched(monkeypatch, caplog, part, name):
    monkeypatch.delattr(name)
    assert_left(make_rig(drafts=2), caplog, part, name.split(".")[-1])


def test_a_missing_hook_is_one_warning(monkeypatch, caplog):
    monkeypatch.setenv("SAMP_VLLM", "1")
    monkeypatch.setattr(_engines, "log_through", lambda _: None)
    monkeypatch.delattr(worker_base.WorkerWrapperBase, "init_device")
    samp.vllm.register()
    [warning] = fallbacks(caplog)
    assert "samp leaves sampling" in warning
    assert "init_device" in warning


def test_an_old_gpu_is_left_to_vllm(monkeypatch, caplog):
    why_not_device = _engines.why_not_device
    monkeypatch.setattr(_engines, "why_not_device", lambda _: why_not_device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert_left(make_rig(drafts=2), caplog, SAMPLING, "the GPU is sm_75")


def test_fly_verification_stays_with_vllm(caplog):
    rig = make_rig(drafts=2, method="fly")
    assert_left(rig, caplog, VERIFICATION, "FLy verification")
    assert run_traffic(rig, 8, temperature=0, logprobs=None, logprob_token_ids=None) > 0


def test_other_random_numbers_stay_with_vllm(caplog):
    assert_left(make_rig(use_fp64_gumbel=True), caplog, SAMPLING, "use_fp64_gumbel")


@pytest.mark.parametrize(
    ("options", "part", "cause"),
    [
        ({"draft_dtype": torch.bfloat16}, SAMPLING, "with probabilistic drafts"),
        ({"method": "fly"}, SAMPLING, "FLy verification"),
        ({"max_logprobs": -1}, SCORING, "allows over 256"),
    ],
)
def test_what_would_depend_on_the_batch_stays_with_vllm(caplog, monkeypatch, options, part, cause):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    monkeypatch.setattr("samp._engines.vllm.calls._TOPS", (20, 256))
    assert_left(make_rig(drafts=2, **options), caplog, part, cause)


def test_a_request_cannot_stop_a_strict_server(caplog, monkeypatch):
    monkeypatch.setenv("SAMP_VLLM", "strict")
    start(make_rig(enable_trace_replay=True), SamplingParams(trace_decode_token_ids=[5]))
    assert fallbacks(caplog) == ["samp leaves trace replay to vLLM's own code"]


def check_only(monkeypatch, name, spoil=lambda call: call):
    """Gives the start-up's check one call. The others would take long to compile."""
    warm_up = _engines.warm_up
    monkeypatch.setattr(
        _engines, "warm_up", lambda calls, _: warm_up({name: spoil(calls[name])}, {name: 1})
    )


def uncompilable(call):
    return partial(samp.jit(lambda x: samp.topk(x, 5000)), call.args[0])


def assert_serves(rig):
    """The first call is the one that warms up."""
    params = SamplingParams(temperature=0, logit_bias={LIKELY[0]: 1.0}, logprobs=2)
    requests = start(rig, params, params, has_begun=True)
    for drafts in [LIKELY[:2], []], None:
        batch = rig.batch(requests, drafts)
        compare_step(rig, Model()(batch), batch)


@pytest.mark.parametrize(
    ("part", "name"), [(SAMPLING, "edit"), (VERIFICATION, "accept"), (SCORING, "score(top 20)")]
)
def test_what_does_not_compile_is_left_to_vllm(monkeypatch, caplog, part, name):
    check_only(monkeypatch, name, uncompilable)
    rig = make_rig(drafts=3, warms_up=True)
    assert_serves(rig)
    assert_left(rig, caplog, part, name)


def test_a_drafter_that_does_not_compile_is_left_to_vllm(monkeypatch, caplog):
    check_only(monkeypatch, DRAFTING, uncompilable)
    rig, logits = make_rig(drafts=3), Model().rows[:2]
    assert torch.equal(rig.speculator.sample_draft(logits, *[None] * 6), logits.argmax(-1))
    assert_left(rig, caplog, DRAFTING, "drafting does not compile")


def test_a_kernel_that_loses_its_filters_is_left_to_vllm(monkeypatch, caplog):
    launch = Trial.launch

    def without_top_p(trial):
        settings = torch.float32, (SETTINGS.itemsize // 4,)
        [floats] = [each for each in trial.inputs if (each.dtype, each.shape[1:]) == settings]
        top_p = floats[:, SETTINGS.fields["top_p"][1] // 4]
        before = top_p.clone()
        top_p.fill_(1)
        results = launch(trial)
        top_p.copy_(before)
        return results

    check_only(monkeypatch, "step(penalties, filters)")
    monkeypatch.setattr(Trial, "launch", without_top_p)
    rig = make_rig(drafts=3, warms_up=True)
    assert_serves(rig)
    assert_left(rig, caplog, SAMPLING, "step(penalties, filters) is wrong")


def test_a_failed_check_stops_a_strict_server(monkeypatch):
    monkeypatch.setenv("SAMP_VLLM", "strict")
    check_only(monkeypatch, "edit", uncompilable)
    with pytest.raises(_engines.StrictError, match="edit does not compile"):
        assert_serves(make_rig(drafts=3, warms_up=True))


def test_what_another_rank_leaves_is_left(monkeypatch, caplog):
    theirs = {}

    def all_gather_object(everyones, ours, group):
        everyones[:] = ours, theirs

    group = SimpleNamespace(cpu_group=SimpleNamespace(size=lambda: 2))
    monkeypatch.setattr(parallel_state, "get_tp_group", lambda: group)
    monkeypatch.setattr(parallel_state, "get_pcp_group", lambda: group)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "all_gather_object", all_gather_object)
    monkeypatch.setattr(_engines, "warm_up", lambda *_: {})
    rig = make_rig(drafts=3, warms_up=True)
    assert taken(rig) == ALL
    theirs[VERIFICATION] = "accept failed"
    rig.sampler.warm_up(Model().rows)
    assert_left(rig, caplog, VERIFICATION, "on another rank, accept failed")
