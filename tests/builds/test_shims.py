"""Installing the shims, and what they make of a call, as stand-ins for the tools see it."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from command.tools import COMMAND, environment, spawngate, unwrapped

from .project import write

pytestmark = pytest.mark.unix

TOOLS = ["cargo", "cmake", "go", "make", "ninja", "pytest"]
STAND_IN = '#!/bin/sh\necho "$SPAWNGATE_JOBS|$*|$GOFLAGS$PYTEST_XDIST_AUTO_NUM_WORKERS$CARGO_BUILD_JOBS"\n'


@pytest.fixture
def home(tmp_path):
    """The environment of a user who has all the tools but Go, on 4 cores."""
    for tool in set(TOOLS) - {"go"}:
        write(tmp_path / "tools" / tool, STAND_IN)
    unset = ["XDG_DATA_HOME", "XDG_CONFIG_HOME", "CARGO_HOME", "CARGO_BUILD_JOBS", "CARGO_MAKEFLAGS", "MAKEFLAGS"]
    unset += ["MFLAGS", "GOFLAGS", "GOENV", "GOMAXPROCS", "PYTEST_ADDOPTS", "PYTEST_XDIST_AUTO_NUM_WORKERS"]
    return {**dict.fromkeys(unset), "HOME": tmp_path, "PATH": tmp_path / "tools", "SPAWNGATE_CPUS": 4}


@pytest.fixture
def call(home, tmp_path):
    write(tmp_path / "tools/go", STAND_IN)
    spawngate("shims", "install", tmp_path / "shims", env=home)

    def call(line, code=0, **variables):
        env = {**home, "PATH": f"{tmp_path}/shims:{tmp_path}/tools", **variables}
        return spawngate(*shlex.split(line), command=[], env=env, cwd=tmp_path, code=code)

    return call


@pytest.mark.parametrize(
    "line",
    [
        "make",
        "make -j1 all",
        "make -j8 --version",
        "make -f -j8",
        "ninja --version",
        "ninja -j1",
        "ninja -C out -t clean",
        "cargo",
        "cargo metadata",
        "cargo build --help",
        "cargo build -j1",
        "cargo --config build.jobs=1 build",
        "cmake -S . -B out",
        "cmake --build out",
        "cmake --build --preset ci",
        "go run .",
        "go build -p 1",
        "go env",
        "pytest",
        "pytest -n0",
        "pytest -k auto",
    ],
)
def test_a_call_that_is_not_parallel_goes_straight_to_the_tool(call, base, line):
    done = call(line)
    assert (done.stdout, done.stderr) == (f"|{line.partition(' ')[2]}|\n", "")
    assert not base.exists()


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("make -j32 all", "4|all|"),
        ("make -sj2 X={jobs}", "2|-s X={jobs}|"),
        ("ninja -C out", "4|-j4 -C out|"),
        ("ninja -j3", "3|-j3|"),
        ("cargo +nightly -q test -- --help", "4|+nightly -q test -- --help|"),
        ("cargo build --config=build.jobs=2", "2|build --config=build.jobs=2|"),
        ("cargo run server -j 9", "4|run server -j 9|"),
        ("cmake --build out --parallel 9", "4|--build out --parallel 4|"),
        ("go test ./...", "4|test ./...|-p=4"),
        ("pytest -n 9", "4|-n 4|4"),
        ("pytest --numprocesses=logical", "4|--numprocesses=logical|4"),
    ],
)
def test_a_parallel_call_gets_a_share_and_only_its_tool_is_told(call, line, told):
    assert call(line).stdout == f"{told}\n"


@pytest.mark.parametrize(
    ("name", "text", "jobs"),
    [
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = [\n    "-ra",\n    "-n", "auto",\n]\n', "4"),
        ("pytest.ini", "\ufeff[pytest]\r\naddopts = -q\r\n  -nauto\r\n", "4"),
        ("tox.ini", "[pytest]\naddopts = -q  # -n auto\n[testenv]\ncommands = pytest -n auto\n", ""),
    ],
)
def test_pytest_is_parallel_if_its_configuration_says_so(call, tmp_path, name, text, jobs):
    write(tmp_path / name, text)
    assert call("pytest").stdout == f"{jobs}||{jobs}\n"
    assert call("pytest -n 0").stdout == "|-n 0|\n"


def test_the_tool_runs_whatever_is_wrong_with_the_ledger_or_the_settings(call, tmp_path):
    (tmp_path / "file").touch()
    done = call("ninja", SPAWNGATE_DIR=tmp_path / "file")
    assert done.stdout == "4|-j4|\n"
    assert str(tmp_path / "file") in done.stderr
    done = call("ninja -j2", SPAWNGATE_MAX_BUILDS="many", SPAWNGATE_SHIM="x-", SPAWNGATE_JOBSERVER=tmp_path / "file")
    assert done.stdout == "2|-j2|\n"
    assert "SPAWNGATE_MAX_BUILDS" in done.stderr


def test_a_shim_without_a_tool_fails_as_the_shell_would(call, tmp_path):
    (tmp_path / "tools/make").chmod(0o600)
    assert call("make -j4", code=127).stderr == "spawngate: make: not found\n"


def test_a_shim_finds_its_tool_off_path_and_past_the_shims_of_another_installation(call, tmp_path):
    assert call(f"{tmp_path}/shims/ninja", PATH=tmp_path / "tools").stdout == "4|-j4|\n"
    (tmp_path / "other").mkdir()
    (tmp_path / "other/ninja").symlink_to(shutil.copy(COMMAND[0], tmp_path / "other"))
    assert call("ninja", PATH=f"{tmp_path}/shims:{tmp_path}/other:{tmp_path}/tools").stdout == "4|-j4|\n"


def test_install_prints_one_line_and_makes_no_missing_tool_seem_installed(home, tmp_path):
    folder, before = tmp_path / ".local/share/spawngate/shims", set(os.listdir(tmp_path))
    for _ in range(2):
        done = spawngate("shims", "install", env=home)
        assert done.stdout == f'export PATH={folder}:"$PATH"\n'
        assert "without a shim: go." in done.stderr
        assert sorted(os.listdir(folder)) == [tool for tool in TOOLS if tool != "go"]
    assert set(os.listdir(tmp_path)) - before == {".local"}
    assert "Removed 5 shims" in spawngate("shims", "remove", env=home).stdout
    assert not os.listdir(tmp_path / ".local/share")
    assert "no shims" in spawngate("shims", "remove", env=home).stdout


def test_the_line_works_for_a_folder_of_any_name(home, tmp_path):
    folder = tmp_path / 'it\'s $(a) "f\u00f6lder"'
    line = spawngate("shims", "install", folder.name, env=home, cwd=tmp_path).stdout
    found = subprocess.check_output(
        ["/bin/sh", "-c", f"{line}command -v make"], env=environment(home), encoding="utf-8"
    )
    assert found == f"{folder}/make\n"
    assert sorted(os.listdir(folder)) == TOOLS


@pytest.mark.parametrize(
    ("folder", "cause"), [("a:b", "cannot go on PATH"), ("a\nb", "cannot go on PATH"), ("", "empty")]
)
def test_a_folder_that_cannot_be_on_path_is_refused(home, tmp_path, folder, cause):
    assert cause in spawngate("shims", "install", folder, env=home, cwd=tmp_path, code=2).stderr
    assert os.listdir(tmp_path) == ["tools"]


def test_no_file_but_a_shim_is_replaced_or_removed(home, tmp_path):
    write(tmp_path / "bin/ninja", "mine")
    (tmp_path / "bin/make").symlink_to("gone/spawngate")
    assert "bin/ninja is no shim" in spawngate("shims", "install", tmp_path / "bin", env=home, code=2).stderr
    assert sorted(os.listdir(tmp_path / "bin")) == ["make", "ninja"]
    spawngate("shims", "remove", tmp_path / "bin", env=home)
    assert os.listdir(tmp_path / "bin") == ["ninja"]
    assert (tmp_path / "bin/ninja").read_text() == "mine"


@pytest.mark.linux
def test_remove_says_how_to_mend_a_cmake_folder(project, shims):
    project.configure("Ninja", "out")
    assert str(shims / "ninja") in Path("out/CMakeCache.txt").read_text()
    remedy = spawngate("shims", "remove", shims).stdout.split("run: ")[1].strip()
    assert project.run("LASTS=0 cmake --build out")[2] != 0
    assert project.run(f"{remedy.replace('FOLDER', 'out')} && LASTS=0 cmake --build out")[2] == 0


def test_doctor_checks_the_shims(home, tmp_path):
    folder, tools = tmp_path / ".local/share/spawngate/shims", tmp_path / "tools"

    def doctor(*path, code):
        return unwrapped(
            spawngate("doctor", env={**home, "PATH": os.pathsep.join(map(str, path)), "COLUMNS": 999}, code=code).stdout
        )

    line = spawngate("shims", "install", env=home).stdout.strip()
    assert "shim" not in doctor(folder, tools, code=0).replace(str(tmp_path), "")
    assert f"are not on PATH fix: put this in your shell's startup file: {line}" in doctor(tools, code=1)
    assert f"problem: {tools}/make comes before its shim" in doctor(tools, folder, code=1)
    write(tmp_path / "venv/bin/pytest", STAND_IN)
    write(tmp_path / "venv/pyvenv.cfg", "")
    (tools / "ninja").rename(tools / "go")
    notes = doctor(tmp_path / "venv/bin", folder, tools, code=0)
    assert all(it in notes for it in ("--jobs auto -- pytest", "go has no shim", "makes ninja seem installed"))
    (folder / "make").unlink()
    (folder / "make").symlink_to("/gone/spawngate")
    assert "is gone: make fix: run: spawngate shims install" in doctor(folder, tools, code=1)
