"""Users' samplers in the plugin's step, beside the same as an ordinary vLLM logits processor.

test_vllm_sampler.py runs these, since another process would have to import vLLM again.
"""

from vllm_traffic import (  # isort: skip
    DEVICE,
    LIKELY,
    Model,
    compare_step,
    fallbacks,
    make_rig,
    random_params,
    run_traffic,
    start,
)

import pytest
import torch
from server import traffic
from server.ordinary import Ordinary
from vllm.sampling_params import SamplingParams
from vllm_rig import Rig, tokens_of

import samp
from samp import _engines
from samp._engines.vllm.processor import UserSamplers
from samp._engines.vllm.programs import Edits
from samp._engines.vllm.sampler import rows_of

# All batches then share their forms, which saves compiling.
LISTS = {"logit_bias": {LIKELY[0]: 1.0}, "logprob_token_ids": None}


def beside_ordinary(**options):
    """vLLM's sampler has the ordinary processor in the place of samp's."""
    rig = make_rig(processors=[UserSamplers], **options)
    *builtin, ours = rig.sampler.logits_processors
    ordinary, add_request = Ordinary(None, rig.states), ours.add_request
    rig.their_sampler.logits_processors = [*builtin, ordinary]

    def add_to_both(*request):
        ordinary.add_request(*request)
        ordinary.apply_staged_writes()
        return add_request(*request)

    def compared(logits, context):
        """Also the rows that follow a rejected draft, of which a step shows nothing."""
        expected = Ordinary.apply(ordinary, logits, context)
        torch.testing.assert_close(ours.apply(logits, context), expected)
        return expected

    ours.add_request, ordinary.apply = add_to_both, compared
    return rig


def with_samplers(chance, **settings):
    dry = traffic.DRY | {
        "dry.multiplier": chance.uniform(1, 4),
        "dry.allowed": chance.randint(0, 2),
    }
    sigma = {"top_n_sigma.n": chance.uniform(0.3, 2)}
    arguments = chance.choice([None, dry, dry, sigma, dry | sigma])
    return random_params(chance, extra_args=arguments, **settings)


class TestUserSamplers:
    @pytest.fixture(autouse=True)
    def two_samplers(self, monkeypatch):
        monkeypatch.setenv("SAMP_SAMPLERS", traffic.SAMPLERS)
        monkeypatch.setenv("SAMP_SAMPLER_HISTORY", "64")

    @pytest.fixture
    def no_warm_up(self, monkeypatch):
        monkeypatch.setattr(_engines, "warm_up", lambda *_: {})

    @pytest.mark.usefixtures("no_warm_up")
    def test_mixed_traffic_with_greedy_drafts(self, caplog):
        rig = beside_ordinary(
            drafts=3, logprobs_mode="processed_logprobs", return_sampling_mask=True
        )
        assert run_traffic(rig, 12, seed=1, params=with_samplers, logprobs=7, **LISTS) > 0
        assert fallbacks(caplog) == []

    @pytest.mark.usefixtures("no_warm_up")
    def test_mixed_traffic_with_random_drafts(self):
        rig = beside_ordinary(drafts=3, draft_dtype=torch.bfloat16)
        no_lists = {"logit_bias": None, "allowed_token_ids": None, "min_tokens": 0}
        settings = {"temperature": 0, "logprobs": None, "logprob_token_ids": None, **no_lists}
        assert run_traffic(rig, 10, params=with_samplers, **settings) > 0

    @pytest.mark.usefixtures("no_warm_up")
    def test_other_requests_keep_their_usual_verifier(self, monkeypatch):
        """With the tokens that the samplers' verifier would give them."""
        rig = make_rig(drafts=3, draft_dtype=torch.bfloat16, processors=[UserSamplers])
        narrow = {"top_n_sigma.n": 0.2}
        params = [
            SamplingParams(seed=i, extra_args=narrow if i in (0, 4) else None) for i in range(6)
        ]
        lengths = 3, 1, 3, 0, 2, 3
        batch = rig.batch(start(rig, *params), [LIKELY[:count] for count in lengths])
        logits, verifier, counts = Model()(batch), rig.rejection_sampler, []
        requests = verifier._requests(batch.idx_mapping, batch.cu_num_logits)
        cache, reject = rig.speculator.draft_logits, verifier._reject
        expected = reject(logits, cache, requests, rows_of(batch), Edits.SAMPLERS)

        def counting(*given, rows, edits):
            counts.append((edits, len(given[-1].slot)))
            return reject(*given, rows, edits)

        monkeypatch.setattr(verifier, "_reject", counting)
        output = rig.ours(logits, batch)
        assert counts == [(Edits.NONE, 6), (Edits.SAMPLERS, 3)]
        assert torch.equal(output.sampled_token_ids, expected.tokens)
        assert torch.equal(output.num_rejected, expected.num_rejected)

    @pytest.mark.usefixtures("no_warm_up")
    def test_they_apply_where_vllm_samples(self):
        rig = make_rig(drafts=3, processors=[UserSamplers], use_fp64_gumbel=True)
        assert rig.sampler is rig.their_sampler
        only_best = {"top_n_sigma.n": 1e-3}
        batch = rig.batch(start(rig, *[SamplingParams(temperature=2, extra_args=only_best)] * 3))
        logits = Model()(batch)
        assert tokens_of(rig.ours(logits, batch)) == logits.argmax(-1, keepdim=True).tolist()

    @pytest.mark.usefixtures("no_warm_up")
    @pytest.mark.parametrize("drafts", [0, 3])
    def test_the_step_is_one_launch(self, monkeypatch, drafts):
        monkeypatch.delenv("SAMP_SAMPLER_HISTORY")
        cols = 151936
        rig = Rig(DEVICE, cols, 2, drafts=drafts, max_length=4096, processors=[UserSamplers])
        batch = rig.batch(start(rig, SamplingParams(extra_args=traffic.DRY), SamplingParams()))
        logits, sampler = torch.zeros((2, cols), dtype=torch.bfloat16, device=DEVICE), rig.sampler
        assert sampler.plan(batch.idx_mapping_np[1:])[-1] is None
        form = sampler.plan(batch.idx_mapping_np)[-1]
        step = sampler.calls.step_of_some(logits, sampler.numbers(1), 0, rows_of(batch), form)
        report = step.func.explain(*step.args, **step.keywords)
        assert report.startswith("step_of_some: 1 launch, 1 read of logits")

    @pytest.mark.usefixtures("no_warm_up")
    def test_bad_arguments_that_reach_a_worker_do_not_stop_it(self, caplog):
        rig = beside_ordinary()
        batch = rig.batch(start(rig, SamplingParams(temperature=0, extra_args={"dry": 1})))
        compare_step(rig, Model()(batch), batch)
        assert "without its samplers: the request lacks dry.multiplier" in fallbacks(caplog)[0]

    def test_a_sampler_that_cannot_run_stops_the_server(self, monkeypatch, tmp_path):
        (file := tmp_path / "mine.py").write_text(
            "def mine(x):\n    return x if x.max() > 0 else -x\n"
        )
        monkeypatch.setenv("SAMP_SAMPLERS", f"{file}:mine")
        with pytest.raises(RuntimeError, match=r"(?s)SAMP_SAMPLERS does not compile.*mine\.py"):
            make_rig(processors=[UserSamplers])
        with pytest.raises(RuntimeError, match="takes no logits processors"):
            make_rig()

    def test_a_traced_function_with_a_default_that_writes_in_place(self, monkeypatch, tmp_path):
        (file := tmp_path / "mine.py").write_text(
            "import samp, torch\n@samp.jit\ndef mine(x, by=-99):\n"
            "    x += by * torch.arange(x.shape[1])\n    return x\n"
        )
        monkeypatch.setenv("SAMP_SAMPLERS", f"{file}:mine")
        rig = make_rig(2, processors=[UserSamplers])
        asked = {"mine": 1}, {"mine.by": 99}
        batch = rig.batch(start(rig, *[SamplingParams(temperature=0, extra_args=x) for x in asked]))
        samp.set_strict(True)
        assert tokens_of(rig.theirs(Model()(batch), batch)) == [[0], [999]]
