"""What the tests of SGLang, Transformers and FastDeploy share."""

import functools
import math
import re
from pathlib import Path


def run_manual(section, **names):
    """The names after the first snippet in a section of docs/engines.md."""
    text = (Path(__file__).resolve().parents[2] / "docs" / "engines.md").read_text()
    exec(re.search(rf"\n## {section}\n.*?```python\n(.*?)```", text, re.DOTALL)[1], names)
    return names


def fallbacks(caplog):
    return [each.args[0] for each in caplog.records if each.msg.startswith("samp leaves")]


def assert_drawn_from(counts, probabilities):
    """A chi-square test. Both are tensors with an entry for each outcome."""
    counts, probabilities = counts.double().flatten(), probabilities.double().flatten()
    assert counts[probabilities == 0].sum() == 0
    expected = probabilities / probabilities.sum() * counts.sum()
    rare = expected < 5
    pairs = list(zip(counts[~rare].tolist(), expected[~rare].tolist(), strict=True))
    if expected[rare].sum() > 1:
        pairs.append((counts[rare].sum().item(), expected[rare].sum().item()))
    freedom = len(pairs) - 1
    assert freedom > 0
    statistic = sum((seen - wanted) ** 2 / wanted for seen, wanted in pairs)
    # Wilson and Hilferty's approximation, at four standard deviations.
    variance = 2 / (9 * freedom)
    assert statistic < freedom * (1 - variance + 4 * math.sqrt(variance)) ** 3


def plant(monkeypatch, function, spoil):
    """Has the start-up check get from `function` what it gives for the arguments `spoil` returns.

    The plugin's other programs are not checked, which saves time.
    """
    from samp import _engines
    from samp._check.trial import Trial

    make, warm_up = Trial.of, _engines.warm_up

    def planted(call):
        trial = make(call)
        trial.launch = make(functools.partial(function, *spoil(*call.args), **call.keywords)).launch
        return trial

    def of_function(calls):
        return warm_up({name: call for name, call in calls.items() if call.func is function})

    monkeypatch.setattr(Trial, "of", planted)
    monkeypatch.setattr(_engines, "warm_up", of_function)


def replacing(place, change):
    """For `plant`: changes one argument."""
    return lambda *given: [change(each) if at == place else each for at, each in enumerate(given)]
