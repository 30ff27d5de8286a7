import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sdm_gym.files import claimed, replacing, write_text


def names(folder):
    return [path.name for path in folder.iterdir()]


def test_a_link_and_a_mode_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    write_text(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_the_draft_of_a_dead_writer_is_swept_and_that_of_a_live_one_is_not(start_python, tmp_path):
    writer = start_python("""
        import time, pathlib, sdm_gym.files
        with sdm_gym.files.replacing(pathlib.Path("theirs")):
            print(flush=True)
            time.sleep(300)
    """)
    writer.stdout.readline()
    (tmp_path / ".notes.part").touch()
    write_text(tmp_path / "ours", "")
    assert len(list(tmp_path.glob("*.part"))) == 2
    writer.kill()
    writer.wait()
    write_text(tmp_path / "ours", "")
    assert sorted(names(tmp_path)) == [".notes.part", "ours"]


def test_writers_at_once_leave_one_whole_file(tmp_path):
    def write(number):
        with replacing(tmp_path / "file") as stream:
            stream.writelines([bytes([number])] * 10_000)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(200)))
    assert names(tmp_path) == ["file"]
    assert len(set((tmp_path / "file").read_bytes())) == 1


def test_an_unwritable_folder_is_named(tmp_path, monkeypatch):
    def refuse(path, *_):  # modes do not bind root
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(PermissionError) as error, claimed(tmp_path):
        pytest.fail("the work began")
    assert error.value.filename == str(tmp_path)
