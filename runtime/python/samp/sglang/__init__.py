"""Has SGLang sample with samp where SAMP_SGLANG=1 is set. docs/engines.md is the manual."""

from samp import _engines

__all__ = ["register"]

_SERIES = "1.0"


def register() -> None:
    """The entry point, which SGLang calls in each of its processes."""
    try:
        if not _engines.is_on("SAMP_SGLANG"):
            return
        import sglang

        _engines.check_version("SGLang", sglang.__version__, _SERIES)
        from samp.sglang._hooks import install

        install()
    except Exception as error:
        # SGLang would log any other exception, and serve without samp.
        raise SystemExit(f"SAMP_SGLANG: {error}") from error
