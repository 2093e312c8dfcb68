"""Programs that were written against the release. Each checks its own results."""

import sys

import pytest
from released import BUILD, DATA, output_of


def test_the_cpp_host():
    assert output_of(BUILD / "bin" / "samp-release-host").endswith("done\n")


def test_the_python_host():
    if not (BUILD / "python" / "samp").exists():
        pytest.skip("the Python package is not built")
    assert output_of(sys.executable, DATA / "host.py") == "done\n"


def test_the_c_host_launches_the_bundle_on_the_mock_driver():
    assert output_of(BUILD / "bin" / "samp-release-loader", DATA / "sampler.samp") == "done\n"
