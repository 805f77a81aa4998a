"""The ways in which this folder could check less than it says."""

import subprocess

import pytest

from . import releases
from .old_tests import pytest_in

TESTS = """
import pytest

def test_private(): assert False
def test_private_no_more(): pass

@pytest.mark.parametrize("works", [True, False])
def test_cases(works): assert works
"""
LEFT_OUT = "# A comment\n\ntest_old.py::test_private # why\ntest_old.py::test_cases[False] # why\n"


@pytest.fixture
def run_without(tmp_path):
    def run(names, *arguments):
        (tmp_path / "test_old.py").write_text(TESTS)
        (tmp_path / "list").write_text(names)
        return pytest_in(tmp_path, "--leave-out=list", *arguments, capture_output=True, text=True)

    return run


def test_exactly_the_named_tests_are_left_out(run_without):
    done = run_without(LEFT_OUT)
    assert (done.returncode, "2 passed, 2 deselected" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("line", "workers", "complaint"),
    [
        ("test_old.py::test_priv # why", "0", "list:5: test_old.py::test_priv matches no test"),
        ("test_old.py::test_priv # why", "1", "list:5: test_old.py::test_priv matches no test"),
        ("test_old.py::test_private", "0", "has no reason"),
    ],
)
def test_a_bad_line_fails_the_run(run_without, line, workers, complaint):
    done = run_without(LEFT_OUT + line, "-n", workers)
    assert done.returncode != 0
    assert complaint in done.stdout


def test_the_stand_in_passes_on_where_the_sensors_are(tmp_path):
    # The working directory comes first on the path, so this is the package that is found.
    (tmp_path / "spawngate/_cli").mkdir(parents=True)
    (tmp_path / "spawngate/__init__.py").write_text("from . import _native")
    (tmp_path / "spawngate/_native.py").write_text("paths = []\nread_sensors_from = paths.append")
    (tmp_path / "test_old.py").write_text("""if True:
        from spawngate import _native, _readers

        def test_it(monkeypatch):
            monkeypatch.setattr(_readers, "PROC", "/fake")
            monkeypatch.undo()
            assert _native.paths == ["/fake", "/proc"]
    """)
    assert pytest_in(tmp_path).returncode == 0


def test_a_clone_that_lacks_the_commit_is_told_what_to_do(release, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    monkeypatch.setattr(releases, "ROOT", tmp_path)
    monkeypatch.setattr(releases, "CACHE", tmp_path / "cache")
    with pytest.raises(SystemExit, match="git fetch --unshallow"):
        release.source()
    assert not (tmp_path / "cache").exists()
