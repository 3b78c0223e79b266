"""Whatever happens to a file, the outcome is a read or a ScanError. The samples themselves carry no checksum."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pa_tui.acquisition import fingerprint
from pa_tui.acquisition.checks import check_frame
from pa_tui.errors import ScanError
from tests.support.writers import FORMATS, TRACES, ipasc, understand

seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=FORMATS)
def scan(request, tmp_path):
    """Its path, its settings, and the bytes of each of its files."""
    writer, needs = FORMATS[request.param]
    path = writer(tmp_path / request.param)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return path, needs | {"array.elements": 48}, {file: file.read_bytes() for file in files}


def read_damaged(scan, seed, damage):
    """The first frame, or None after a clear refusal."""
    path, needs, originals = scan
    rng = np.random.default_rng(seed)
    victim = list(originals)[rng.integers(len(originals))]
    victim.write_bytes(damage(bytearray(originals[victim]), rng))
    try:
        acquisition = understand(path, needs)
        frame = acquisition.read_frame(0)
        assert frame.shape == (len(acquisition.wavelengths_nm), acquisition.layout.detectors, acquisition.samples)
        assert np.isfinite(acquisition.layout.normals).all()
        assert len(check_frame(frame).usable) == frame.shape[1]
        assert fingerprint(acquisition)
    except ScanError as error:
        assert path.name in str(error)
        return None
    finally:
        victim.write_bytes(originals[victim])
    return frame[0]


@seeded
@given(seed=st.integers(0, 2**32))
def test_a_truncated_file_is_refused_or_read_right(scan, seed):
    traces = read_damaged(scan, seed, lambda data, rng: data[: int(len(data) * rng.random() ** rng.choice([0.2, 3]))])
    if traces is not None:  # a headerless file that is cut between two samples looks like a shorter record
        np.testing.assert_array_equal(traces - traces[0, 0], TRACES[:, : traces.shape[1]])


@seeded
@given(seed=st.integers(0, 2**32))
def test_a_corrupt_file_is_refused_or_read(scan, seed):
    def corrupt(data, rng):
        for _ in range(rng.integers(1, 6)):
            at = int(len(data) * rng.random() ** rng.choice([1, 6]))  # headers come first
            length = min(rng.choice([1, 1, 4, 64]), len(data) - at)
            data[at : at + length] = rng.bytes(length) if rng.random() < 0.7 else bytes(length)
        return data

    read_damaged(scan, seed, corrupt)


def test_a_zeroed_string_heap_does_not_hang_the_reader(tmp_path):
    path = ipasc(tmp_path / "a.hdf5", dimensionality="time")
    data = bytearray(path.read_bytes())
    start = data.index(b"GCOL") + 16
    data[start : start + 64] = bytes(64)
    path.write_bytes(data)
    np.testing.assert_array_equal(understand(path).read_frame(0)[0], TRACES)
