"""The manual's line for each tool that has no shim."""

import os
import re
import sys
from pathlib import Path

import pytest
from support.manual import ROOT

from .project import write

pytestmark = pytest.mark.linux

PAGE = (ROOT / "docs/builds.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^\| (\w+)[^|]*\| `(spawngate run [^`]+)` \|$", PAGE, re.MULTILINE))


@pytest.mark.parametrize("tool", ["vitest", "jest"])
def test_npx_is_given_the_share(project, tmp_path, tool):
    write("bin/npx", '#!/bin/sh\necho "$@"\n')
    output, *_ = project.run(RECIPES[tool], PATH=f"{tmp_path}/bin:{os.environ['PATH']}", SPAWNGATE_CPUS=3)
    assert output.split()[0] == tool
    assert output.split()[-1] == "--maxWorkers=3"


def test_nextest(slow_tools, project, shims):
    test = '#[test] fn job{}() {{ std::process::Command::new("../job").status().unwrap(); }}\n'
    write("job0/src/lib.rs", "".join(map(test.format, range(6))))
    build = project.start(f"cd job0; {RECIPES['nextest']}", SPAWNGATE_CPUS=3, RUSTC_WRAPPER=None)
    project.wait_for_jobs(3)
    assert project.finish(build) == (6, 3)


def test_pytest_in_a_virtual_environment(project, shims):
    Path(".venv").symlink_to(sys.prefix)
    build = project.start(RECIPES["pytest"], SPAWNGATE_CPUS=3)
    project.wait_for_jobs(3)
    assert project.finish(build) == (10, 3)
