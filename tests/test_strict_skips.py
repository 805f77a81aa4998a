"""With STRICT_SKIPS, as in .ci/run, a machine that lacks something cannot pass by skipping."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.unix

WANTS = {
    "by a mark": "@pytest.mark.skipif(True, reason='needs a widget')\ndef test_it(): pass",
    "in a test": "def test_it(): pytest.skip('needs a widget')",
    "in a fixture": "@pytest.fixture\ndef mount(): pytest.skip('needs a widget')\ndef test_it(mount): pass",
    "at collection": "pytest.importorskip('a_widget_that_is_not_installed')",
    "beside a platform": "def test_it(): pytest.skip('needs Linux and a widget')",
}


@pytest.fixture
def run(tmp_path):
    def run(code, *arguments, **variables):
        (tmp_path / "test_inner.py").write_text(f"import pytest\n{code}\n")
        (tmp_path / "test_other.py").write_text("def test_other(): pass\n")
        variables = {"STRICT_SKIPS": "1", "EXCUSED_SKIPS": "", "PYTHONPATH": os.pathsep.join(path), **variables}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "conftest", *arguments]
        return subprocess.run(command, cwd=tmp_path, env={**os.environ, **variables}, capture_output=True, text=True)

    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return run


@pytest.mark.parametrize(("want", "workers"), [*((want, "0") for want in WANTS), ("at collection", "1")])
def test_a_skip_for_want_of_something_fails(run, want, workers):
    done = run(WANTS[want], "-n", workers)
    assert done.returncode != 0
    assert "STRICT_SKIPS forbids the skip" in done.stdout


@pytest.mark.parametrize("variables", [{"STRICT_SKIPS": ""}, {"EXCUSED_SKIPS": "root|a widget"}], ids=str)
def test_it_stays_a_skip_if_that_is_allowed(run, variables):
    done = run(WANTS["in a test"], **variables)
    assert (done.returncode, "1 passed, 1 skipped" in done.stdout) == (0, True)


def test_other_platforms_long_runs_and_expected_failures_are_left_alone(run):
    done = run("""
@pytest.mark.windows
@pytest.mark.unix
def test_platform(): pass

@pytest.mark.skip(reason="only in make soak")
def test_long(): pass

@pytest.mark.xfail
def test_known(): assert False
""")
    assert (done.returncode, "1 passed, 2 skipped, 1 xfailed" in done.stdout) == (0, True)
