import pytest

from unwind_audit.sampling import with_sampling_error


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param((50, 50, 100), (40, 60), id="Wilson gives 40.4% to 59.6%"),
        pytest.param((0, 0, 100), (0, 4), id="none seen is not none"),
        pytest.param((100, 100, 100), (96, 100), id="all seen is not all"),
        pytest.param((10, 90, 100), (5, 95), id="a range widens at both ends"),
        pytest.param((0, 0, 0), (0, 0), id="no samples"),
    ],
)
def test_range_widens_by_the_sampling_error(counts, expected):
    assert with_sampling_error(*counts) == expected
