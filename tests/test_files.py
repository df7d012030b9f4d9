from concurrent.futures import ThreadPoolExecutor

import pytest

from doorsign import files


def test_writers_at_once_each_leave_a_whole_file(tmp_path):
    """As a server's workers do, when each keeps the policy that it has just loaded."""
    path, file = tmp_path / "kept", files.File(b"whole")

    def write(_):
        files.write(path, file)
        return files.read(path)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write, range(60))) == {file}
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_names_the_file_and_not_its_draft(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        files.write(path := tmp_path / "missing/file", files.File(b""))
    assert raised.value.filename == str(path)
