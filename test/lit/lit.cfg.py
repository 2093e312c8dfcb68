"""To run some tests: lit -v --path LLVM_BIN [--param build=BUILD] test/lit/row"""

# lit defines `config` and `lit_config`.
# ruff: noqa: F821

import os
import shlex
import sys
from pathlib import Path

import lit.formats

source = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", source.parents[1] / "build")).resolve()

config.name = "samp"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test" / "lit")
config.environment["PATH"] = f"{build / 'bin'}{os.pathsep}{config.environment['PATH']}"
config.substitutions += [
    ("%python", shlex.quote(sys.executable)),
    ("%examples", shlex.quote(str(source.parents[1] / "examples"))),
]
