import pytest


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SAMP_CACHE_MAX_MB", raising=False)
        patch.delenv("SAMP_TUNING_FILE", raising=False)
        yield
