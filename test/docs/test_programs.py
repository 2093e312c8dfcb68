"""Every mlir block of the docs is a whole program. Excerpts go in text blocks."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SAMPC = Path(os.environ.get("SAMP_BUILD_DIR", ROOT / "build")) / "bin" / "sampc"


def programs(page):
    return re.findall(r"```mlir\n(.*?)```", page.read_text(), re.DOTALL)


def sampc(program, *flags):
    done = subprocess.run(
        [SAMPC, "-", *flags], input=program, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(program, id=f"{page.stem}-{index}")
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for index, program in enumerate(programs(page))
    ],
)
def test_the_program_compiles(program):
    assert ".entry" in sampc(program, "--rows", "256")


def test_the_reference_shows_every_op():
    defined = re.findall(r'Samp_Op<"(\w+)"', (ROOT / "dialect/Samp/SampOps.td").read_text())
    shown = re.findall(r"= samp\.(\w+)", "".join(programs(ROOT / "docs/ops.md")))
    assert set(shown) == set(defined)


@pytest.mark.parametrize("page", ["cpp.md", "ops.md", "python.md"])
def test_the_tables_are_what_the_definitions_give(page):
    path = ROOT / "docs" / page
    fresh = subprocess.check_output(
        [SAMPC.with_name("samp-generate"), "tables", path, "-"], text=True
    )
    assert "<!-- table: " in fresh
    assert path.read_text() == fresh, "build the target update-docs"


def test_the_reference_has_a_table_for_every_section():
    sections = re.findall(r'section = "(\w+)"', (ROOT / "dialect/Samp/SampOps.td").read_text())
    tables = re.findall(r"<!-- table: (\w+) -->", (ROOT / "docs/ops.md").read_text())
    assert set(tables) == {"limits", *sections}


def test_the_fusion_page_quotes_what_explain_prints():
    page = ROOT / "docs/fusion.md"
    # The schedule, on the last line, is shortened.
    quoted = re.search(r"--explain --rows 256\n(.*?)  rows ", page.read_text(), re.DOTALL)
    assert sampc(programs(page)[0], "--explain", "--rows", "256").startswith(quoted[1])
