"""check.py itself, on the emulator and on small programs."""

import pytest

torch = pytest.importorskip("torch")

import check  # noqa: E402
import paths  # noqa: E402
import suites  # noqa: E402

from samp._check.trial import Run, Trial  # noqa: E402

WORDS = ["--device", "cpu", "--more-vocabularies", "--rows", "8", "--batches", "1"]
WORDS += ["--only", "topk of 256 f32"]


@pytest.fixture(autouse=True)
def _few_suites(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("SAMP_CACHE_DIR", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setattr(suites, "all_suites", lambda *_: {"ops": suites.Suite(suites.ops)})


def test_it_runs_each_schedule_at_each_cap(capsys):
    assert check.main(WORDS) == 0
    report = capsys.readouterr().out
    assert "1 programs in 6 schedules" in report
    assert "   1 programs took warp: a threshold" in report
    assert "   0 programs took search: a second miss" in report


@pytest.mark.parametrize(("result", "fault"), [(1, "indices is wrong"), (0, "its bits differ")])
def test_it_finds_a_fault_at_one_cap(monkeypatch, capsys, result, fault):
    runs = Trial.runs

    def with_a_fault(trial):
        trial.inputs[0][0] = 0
        for schedules, results in runs(trial):
            if "registers=255" in schedules:
                # For a value of 0, only its sign changes.
                results[result][0, 1] *= -1
            yield Run(schedules, results)

    monkeypatch.setattr(Trial, "runs", with_a_fault)
    assert check.main(WORDS) == 1
    assert fault in capsys.readouterr().out


def test_paths_are_those_of_the_rows():
    trial = suites.ops(1, "cpu", 0)["filtered_draw of 1000 f32"]
    assert "sampler: a race among the best 64" in paths.taken_by(trial)
    temperature = trial.inputs[trial.program.input_names.index("temperature")]
    temperature.zero_()
    taken = {each for each in paths.taken_by(trial) if each.startswith("sampler")}
    assert taken == {"sampler: a greedy row"}


def test_every_example_has_operands():
    trials = suites.mlir_examples(6, "cpu", 0) | suites.python_examples(6, "cpu", 0)
    trials |= suites.random_programs(2, 6, "cpu", 0)
    trials |= suites.samplers(6, "cpu", 0) | suites.words(6, "cpu", 0)
    assert len(trials) > 25
    assert all(len(each.inputs) == len(each.program.input_names) for each in trials.values())
