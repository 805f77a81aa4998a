"""The examples of the last release's manual, run against the working tree."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from support.manual import ROOT, blocks, enter_workplace, find_tests_naming, new_python, run_block

from .releases import RELEASES

MANUAL = RELEASES[-1].source()
PAGES = [MANUAL / "README.md", *sorted(MANUAL.glob("docs/*.md"))]
# Each example that need not work any more, with words from the changelog's upgrade step for it.
UPGRADED = {
    "builds.md:6": 'make -j"$SPAWNGATE_JOBS"',
    "install_shims.sh": "spawngate limit jobs --reset",
    "shim.sh": "spawngate limit jobs --reset",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_blocks_of_a_page(page, tmp_path, monkeypatch):
    enter_workplace(MANUAL, tmp_path, monkeypatch)
    with ExitStack() as stack:
        python = stack.enter_context(new_python())
        for block in blocks(page):
            if str(block) in UPGRADED:
                with pytest.raises(AssertionError):
                    run_block(block, python, stack)
            elif block.language in ("python", "sh") and not (block.source or block.installs):
                run_block(block, python, stack)


def test_the_example_programs():
    """Each is run by the tests that run the working tree's example of that name."""
    tests = set()
    for example in (MANUAL / "docs/examples").iterdir():
        if example.is_file() and example.name not in UPGRADED:
            naming = find_tests_naming(example)
            assert naming, f"no test runs {example.name}, and no upgrade step covers it"
            # The others belong to long targets of their own.
            tests.update(test for test in naming if test.name.startswith("test_"))
    variables = {**os.environ, "EXAMPLES": str(MANUAL / "docs/examples")}
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-n", "2", *tests], cwd=ROOT, env=variables, check=True)


@pytest.mark.parametrize(("example", "step"), UPGRADED.items())
def test_an_example_that_is_left_out_exists_and_has_an_upgrade_step(example, step):
    named = [str(block) for page in PAGES for block in blocks(page)] + os.listdir(MANUAL / "docs/examples")
    assert example in named
    assert step in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").partition(f"\n## {RELEASES[-1].name}")[0]
