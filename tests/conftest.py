import pytest

from benchmarks.common import DATA


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    if not DATA.is_dir():
        pytest.skip(f"needs the real scans in {DATA} (or COSEG_DATA)")
    return DATA
