"""Which paths of the sampler and of selection a trial's rows take."""

import samp
from samp._check.trial import Trial
from samp._native import library

NAMES = [str(each) for each in library.path_names()]


def marking(trial):
    """The same program, with the further result that compiler/Paths.h describes."""
    aliases, start, function = trial.program._source[0].partition("func.func")
    text = f"{aliases}module attributes {{row.marks_paths}} {{\n{start}{function}\n}}"
    return Trial(samp.compile(text), trial.inputs, trial.rows)


def taken_by(trial):
    marks = marking(trial).launch()[-1][0].tolist()
    return {name for name, is_taken in zip(NAMES, marks, strict=True) if is_taken}
