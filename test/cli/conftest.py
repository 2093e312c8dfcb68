import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SAMP_BUILD_DIR", ROOT / "build")).resolve()


class Sampc:
    """Runs sampc in a folder of its own."""

    path = BUILD / "bin" / "sampc"
    root = ROOT
    examples = ROOT / "examples"

    def __init__(self, folder):
        self.folder = folder
        self.runs = 0

    def call(self, *words, env=None, **options):
        options.setdefault("stdout", subprocess.PIPE)
        return subprocess.run(
            [self.path, *map(str, words)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stderr=subprocess.PIPE,
            text=True,
            check=False,
            **options,
        )

    def __call__(self, *words, **options):
        """The standard output of a call that succeeds."""
        done = self.call(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def error(self, *words, **options):
        """The message of a call that fails, prints nothing else and leaves no file."""
        before = set(self.folder.rglob("*"))
        done = self.call(*words, **options)
        assert done.returncode == 1, done.stderr
        assert not done.stdout
        assert set(self.folder.rglob("*")) == before
        return done.stderr

    def operands(self, **operands):
        """NAME=VALUE words, with each array saved to a file."""
        for name, value in operands.items():
            if isinstance(value, np.ndarray):
                np.save(self.folder / f"{name}.npy", value)
                operands[name] = f"{name}.npy"
        return [f"{name}={value}" for name, value in operands.items()]

    def run(self, *words, **operands):
        """The results of `sampc run`, by name."""
        self.runs += 1
        out = self.folder / f"results{self.runs}"
        self("run", *words, *self.operands(**operands), "-o", out)
        return {path.stem: np.load(path) for path in out.iterdir()}


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def sampc(tmp_path):
    return Sampc(tmp_path)


@pytest.fixture
def logits():
    """Makes seeded f32 logits of a shape."""
    random = np.random.default_rng(0)
    return lambda *shape: (3 * random.standard_normal(shape)).astype(np.float32)
