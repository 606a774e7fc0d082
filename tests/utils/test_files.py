import pytest

from jsrdn.utils.files import atomic_write, numbered_folder


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(tmp_path / "result") as partial:
        partial.write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_default_folders_are_numbered(tmp_path):
    for _ in range(2):
        numbered_folder(tmp_path / "run").mkdir()
    assert [numbered_folder(tmp_path / "run", latest).name for latest in (False, True)] == ["run-3", "run-2"]
