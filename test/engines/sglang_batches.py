"""Builds batches with SGLang's own classes, as its scheduler would."""

import contextlib
import functools
import inspect
from array import array
from types import SimpleNamespace

from sglang_support import (
    DEVICE,
    FOLDER,
    SERVER_ARGUMENTS,
    TOKENIZER,
    VOCABULARY,
    save_model,
    torch,
)

# isort: split
import xgrammar
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammar
from sglang.srt.distributed import parallel_state
from sglang.srt.hf_transformers.common import attach_additional_stop_token_ids
from sglang.srt.layers import sampler as sampler_module
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers.req import Req
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import SpawnRanks, get_spec, publish
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.sampling.sampling_params_pool import SamplingParamsPool
from sglang.srt.sampling.sampling_pipeline import (
    SamplingPipeline,
    VerifyStep,
    _adjust_before_watermark,
)
from sglang.srt.sampling.verify_accept import TreeAccept
from sglang.srt.sampling.verify_rows import VerifyRows
from sglang.srt.server_args import ServerArgs
from sglang.srt.speculative import eagle_utils
from sglang.srt.speculative.eagle_info import EagleVerifyInput


@functools.cache
def start():
    """What a scheduler's process does before it makes its sampler."""
    save_model()
    attach_additional_stop_token_ids(TOKENIZER)
    load_plugins()
    arguments = ServerArgs(**SERVER_ARGUMENTS)
    arguments.resolve_once()
    publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
    parallel_state.init_distributed_environment(1, 0, f"file://{FOLDER}/ranks", 0, "gloo")
    parallel_state.initialize_model_parallel()


@contextlib.contextmanager
def speculating(nodes, steps, algorithm="EAGLE", **settings):
    with get_spec().override(
        speculative_algorithm=algorithm,
        speculative_num_draft_tokens=nodes,
        speculative_num_steps=steps,
        **settings,
    ):
        sampler_module.create_sampler()
        yield


def request(settings, **options):
    parameters = SamplingParams(**settings)
    parameters.normalize(TOKENIZER)
    parameters.verify(VOCABULARY)
    prompt = array("q", [1, 2, 3])
    made = Req("", "", prompt, parameters, eos_token_ids={0}, vocab_size=VOCABULARY, **options)
    made.tokenizer = TOKENIZER
    return made


def random_settings(choose):
    choices = {
        "temperature": [0, 0, 1, 0.3, 1.7],
        "top_k": [-1, -1, 5, 100],
        "top_p": [1, 1, 0.3, 0.95],
        "min_p": [0, 0, 0.1],
        "repetition_penalty": [1, 1.5],
        "frequency_penalty": [0, 0.7],
        "presence_penalty": [0, -0.5],
        "min_new_tokens": [0, 4],
        "logit_bias": [None, {"7": 6.0, "9": -100.0}],
        "sampling_seed": [None, None, None, 5],
    }
    return {name: choose(each) for name, each in choices.items()}


def random_request(choose, **settings):
    options = {
        "top_logprobs_num": [0, 0, 0, 1, 5, 32, 33, VOCABULARY],
        "token_ids_logprob": [None, None, [], [0, 9, 199]],
    }
    logprobs = {name: choose(each) for name, each in options.items()}
    return request(
        random_settings(choose) | settings,
        return_sampling_mask=choose([False, True]),
        sampling_logprobs_mode=choose(["selected", "support"]),
        filler_seed=choose(range(2**62)),
        **choose([{}, {"return_logprob": True, **logprobs}]),
    )


class Batch:
    def __init__(self, requests=(), slots=64):
        self.requests = []
        self._free = list(range(1, max(slots, len(requests)) + 1))
        self._pool = SamplingParamsPool(len(self._free) + 1, VOCABULARY, DEVICE)
        if requests:
            self.join(requests)

    def join(self, requests):
        for each in requests:
            each.kv.req_pool_idx = self._free.pop()
        self._pool.admit(requests)
        self.requests += requests

    def admit_again(self, request):
        """As for the next chunk of a prefill, or after a retraction."""
        self._pool.admit([request])

    def leave(self, request):
        self.requests.remove(request)
        self._pool.release(request)
        self._free.append(request.kv.req_pool_idx)

    def info(self):
        slots = torch.tensor([each.kv.req_pool_idx for each in self.requests], dtype=torch.int64)
        info = SamplingBatchInfo(vocab_size=VOCABULARY, device=DEVICE)
        rows = self._pool.gather(slots.to(DEVICE), slots)
        info.set_launch_state(self.requests, rows, num_prefill_rows=0)
        return info

    def fields(self, positions=None):
        """The fields of a ForwardBatch or a ScheduleBatch that sampling reads."""
        if positions is None:
            positions = torch.tensor([3 + len(each.output_ids) for each in self.requests])
        positions = positions.to(DEVICE)
        return SimpleNamespace(
            device=DEVICE,
            sampling_info=self.info(),
            return_logprob=any(each.return_logprob for each in self.requests),
            top_logprobs_nums=[each.logprob.top_logprobs_num for each in self.requests],
            token_ids_logprobs=[each.logprob.token_ids_logprob for each in self.requests],
            forward_mode=ForwardMode.DECODE,
            positions=positions,
            seq_lens=positions,
        )


def decode(sampler, fields, logits, **options):
    """The whole pipeline."""
    output = LogitsProcessorOutput(next_token_logits=logits.clone())
    pipeline = SamplingPipeline(sampler=sampler, watermark=None)
    return pipeline.sample(output, fields, observer=None, graph_token_ids=None, **options), output


def after_stages(fields, logits, rows=None):
    """What SGLang's own penalties, grammars and biases make of the logits."""
    logits = logits.clone()
    inspect.unwrap(_adjust_before_watermark)(logits, fields.sampling_info, rows=rows)
    return logits


def call(sampler, fields, logits, **keywords):
    """The sampler alone."""
    if type(sampler) is sampler_module.Sampler:
        # Its hash of seeds is in a library for GPUs.
        fields.sampling_info.sampling_seeds = None
    output = LogitsProcessorOutput(next_token_logits=logits.clone())
    wanted = fields.return_logprob, fields.top_logprobs_nums, fields.token_ids_logprobs
    return sampler(output, fields.sampling_info, *wanted, fields.positions, **keywords), output


def trees(parents, draft, lengths, steps, draft_probs=None):
    """`parents` has a list for each request, in which a parent comes before its children."""
    requests, nodes = draft.shape
    links = torch.full((3, requests, nodes), -1)
    links[0] = torch.arange(requests * nodes).view(requests, nodes)
    positions = lengths.cpu()[:, None].repeat(1, nodes)
    for row, each in enumerate(parents):
        first, sibling, depth = [-1] * nodes, [-1] * nodes, [0] * nodes
        for node in range(1, nodes):
            depth[node] = depth[each[node]] + 1
        for node in reversed(range(1, nodes)):
            sibling[node], first[each[node]] = first[each[node]], node
        links[1:, row] = torch.tensor([first, sibling])
        positions[row] += torch.tensor(depth)
    links = links.to(DEVICE)
    return EagleVerifyInput(
        draft_token=draft.flatten().to(DEVICE),
        custom_mask=None,
        positions=positions.flatten().to(DEVICE),
        retrieve_index=links[0],
        retrieve_next_token=links[1],
        retrieve_next_sibling=links[2],
        retrieve_cum_len=None,
        spec_steps=steps,
        topk=1 if nodes == steps + 1 else 2,
        draft_token_num=nodes,
        capture_hidden_mode=None,
        seq_lens_sum=None,
        seq_lens_cpu=None,
        draft_probs=draft_probs,
    )


def verify(tree, fields, logits, info=None):
    """Each request's new tokens, padded with -1, and their rows."""
    output = LogitsProcessorOutput(next_token_logits=logits if info else logits.clone())
    tokens, counts, path = eagle_utils.eagle_sample(
        tree,
        fields,
        output,
        output.next_token_logits,
        info or fields.sampling_info,
        watermark=False,
    )
    assert {each.dtype for each in (tokens, counts, path)} == {torch.int32}
    assert tokens.shape == (len(logits),)
    # The drafter embeds every one of them.
    assert 0 <= tokens.min() <= tokens.max() < VOCABULARY
    assert counts.tolist() == (path >= 0).sum(-1).tolist()
    return tokens[path].masked_fill(path < 0, -1), path


def before_verification(rows, fields, logits, grammar_mask=None):
    """The step, and the logits and the info that it gives to a verifier."""
    step = VerifyStep(batch=fields, rows=rows, watermark=None)
    given = logits.clone(), fields.sampling_info
    if fields.sampling_info.facts.edits_logits:
        given = step._run_stages(given[0], grammar_mask=grammar_mask, uncommitted_output_ids=None)
    return step, *given


def verify_after_stages(tree, fields, logits, grammar_mask=None):
    """The whole pipeline of a verification. Each request's new tokens, padded with -1."""
    rows = VerifyRows.tree(tree, full_mask=False)
    step, logits, info = before_verification(rows, fields, logits, grammar_mask)
    tokens, path = verify(tree, fields, logits, info)
    at_nodes = tokens.new_zeros(len(logits)).index_put_(
        (path[path >= 0].long(),), tokens[path >= 0]
    )
    accepted = TreeAccept(tokens=at_nodes, accept_lens=(path >= 0).sum(-1).int(), accept_index=path)
    step.commit(accepted, logits_output=LogitsProcessorOutput(logits))
    return tokens


def grammar(text):
    """One of xgrammar's, in which the tokens below 100 start with "a", and the others with "b"."""
    words = [f"{'ab'[each >= 100]}{each}" for each in range(VOCABULARY)]
    info = xgrammar.TokenizerInfo(words, stop_token_ids=[0])
    compiled = xgrammar.GrammarCompiler(info, max_threads=1).compile_regex(text)
    return XGrammarGrammar(xgrammar.GrammarMatcher(compiled), VOCABULARY, compiled, None)


def kept(logits, info):
    """SGLang's probabilities after the filters, for one row of each request."""
    ordered, ids = (logits / info.temperatures).softmax(-1).sort(-1, descending=True)
    sampler_module.top_k_top_p_min_p_filter_sorted_probs_torch(
        ordered, info.top_ks, info.top_ps, info.min_ps, True
    )
    return torch.zeros_like(logits).scatter(1, ids, ordered / ordered.sum(-1, keepdim=True))
