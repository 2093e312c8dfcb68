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


def required_of(trial):
    """The paths that a program must take itself, if its filters are free and its rows are wide."""
    required = set()
    for op in trial.program._ops()["ops"]:
        inputs = op.get("inputs", {})
        finds_end = op["name"] == "samp.truncate" or inputs.keys() & {"draft_probs", "draft_logits"}
        if "top_p" in inputs and finds_end:
            required |= {
                "sampler: the end among the best 64",
                "sampler: the end by a search for mass",
            }
        elif "top_p" in inputs:
            required |= {"sampler: a race among the best 64", "sampler: a draw checked on the row"}
    return required
