"""The generated functions, as editors and `help` see them."""

import inspect

import pytest

import samp
from samp import _ops

FUNCTIONS = [name for name in _ops.__all__ if inspect.isfunction(getattr(_ops, name))]


def test_the_package_exports_every_op_and_its_tuples():
    assert {"topk", "TopK", "sample", "TokensWithLogprobs"} <= set(_ops.__all__)
    assert set(_ops.__all__) <= set(samp.__all__)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_parameter_has_a_type_and_a_line_of_help(name):
    function = getattr(samp, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.annotation is not parameter.empty
        assert f"\n    {parameter.name}: " in inspect.getdoc(function)
