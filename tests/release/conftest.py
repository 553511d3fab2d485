import contextlib

import pytest

from tests.release import archives, programs


@pytest.fixture(autouse=True)
def environment(tmp_path_factory, monkeypatch):
    for name, value in programs.environment(tmp_path_factory.mktemp("home")).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def enter(tmp_path):
    """Makes a folder with a release's files the current one."""
    with contextlib.chdir(tmp_path):
        yield lambda release: archives.unpack(release, tmp_path)
