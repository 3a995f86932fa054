import pytest

import pipeline


@pytest.fixture
def read_file(tmp_path):
    """A function that writes text or bytes to a file, and reads the given columns from it."""

    def write_and_read(content, *columns, name="a [1].csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return pipeline.read_data(path, columns or None, **options)

    return write_and_read
