"""Dependencies point one way, as docs/architecture.md says."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
STAGES = ["emit", "kernel", "samp", "row", "vector", "gpu", "llvm", "accumulators", "ops"]
LAYERS = ["dialect/", *(f"compiler/{stage}/" for stage in STAGES), "runtime/", "tools/"]


def layer_of(path):
    return next((index for index, layer in enumerate(LAYERS) if path.startswith(layer)), None)


def test_no_layer_includes_a_later_one():
    includes = [
        (str(source.relative_to(ROOT)), included)
        for layer in LAYERS
        for pattern in ("*.h", "*.cpp")
        for source in (ROOT / layer).rglob(pattern)
        for included in re.findall(r'#include "(.*)"', source.read_text())
        if layer_of(included) is not None
    ]
    assert len(includes) > 100
    assert [each for each in includes if layer_of(each[1]) > layer_of(each[0])] == []
