"""What `--jobs` tells each tool, as a stand-in of its name sees it. tests/builds runs the real ones."""

import json
import os
import re
import shlex
import sys

import pytest

from .tools import spawngate

pytestmark = pytest.mark.unix

SERIAL_BY_DEFAULT = ["MAKEFLAGS", "CMAKE_BUILD_PARALLEL_LEVEL", "CTEST_PARALLEL_LEVEL"]
ONLY_LOWERED = [*SERIAL_BY_DEFAULT[1:], "RUST_TEST_THREADS", "NEXTEST_TEST_THREADS"]
PARALLEL_BY_DEFAULT = ["CARGO_BUILD_JOBS", "PYTEST_XDIST_AUTO_NUM_WORKERS"]
OTHERS = [
    "MFLAGS",
    "GNUMAKEFLAGS",
    "CARGO_MAKEFLAGS",
    "GOFLAGS",
    "GOMAXPROCS",
    "GOENV",
    "XDG_CONFIG_HOME",
    "CARGO_HOME",
]
JOBSERVER = f"-j{'' if sys.platform == 'darwin' else 4} --jobserver-fds=10,11 --jobserver-auth=10,11"
STAND_IN = f"#!{sys.executable} -IS\nimport json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))\n"


@pytest.fixture
def told(tmp_path):
    """Returns the arguments and the variables that a command line has under a share of 4."""
    (tmp_path / "home/project").mkdir(parents=True)

    def told(line="script", flags=("--jobs", "4"), **variables):
        name, *arguments = shlex.split(line)
        (tmp_path / name).write_text(STAND_IN)
        (tmp_path / name).chmod(0o700)
        unset = dict.fromkeys(SERIAL_BY_DEFAULT + ONLY_LOWERED + PARALLEL_BY_DEFAULT + OTHERS)
        options = {"env": {**unset, "HOME": tmp_path / "home", **variables}, "cwd": tmp_path / "home/project"}
        arguments, variables = json.loads(spawngate("run", *flags, tmp_path / name, *arguments, **options).stdout)
        return " ".join(arguments), variables

    return told


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_script_is_given_only_what_lowers_a_default(told):
    (_, without), (_, variables) = told(flags=()), told()
    expected = {"SPAWNGATE_JOBS": "4", "GOFLAGS": "-p=4", **dict.fromkeys(PARALLEL_BY_DEFAULT, "4")}
    assert variables.pop("SPAWNGATE_SLOTS") != without.pop("SPAWNGATE_SLOTS")
    assert variables == {**without, **expected}


@pytest.mark.parametrize(("given", "expected"), [("1", "1"), ("4", "4"), ("5", "4"), ("9" * 12, "4"), ("many", "many")])
def test_a_variable_is_lowered_and_never_raised(told, given, expected):
    names = ONLY_LOWERED + PARALLEL_BY_DEFAULT
    _, variables = told(**dict.fromkeys(names, given))
    assert [variables[name] for name in names] == [expected] * len(names)


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
def test_numbers_that_stand_for_the_cores(told):
    given = {"CARGO_BUILD_JOBS": "default", "NEXTEST_TEST_THREADS": "num-cpus", "CTEST_PARALLEL_LEVEL": "0"}
    assert [told(flags=("--jobs", "1"), **given)[1][name] for name in given] == ["1"] * 3
    assert told(CARGO_BUILD_JOBS="-9999")[1]["CARGO_BUILD_JOBS"] == "-9999"


def test_only_a_whole_placeholder_is_replaced(told):
    line = "script {jobs} --workers={jobs} -j{jobs} {jobs}x '{jobs} {jobs}' a={jobs},b -j9"
    assert told(line)[0] == "4 --workers=4 -j{jobs} {jobs}x {jobs} {jobs} a={jobs},b -j9"
    assert told("script {jobs}", flags=())[0] == "{jobs}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("make -j16 all", "all"),
        ("make -j1 all", "-j1 all"),
        ("make -j {jobs} -j9 all", "-j 4 -j4 all"),
        ("make -sj 16 --jobs=9 --jobs 9", "-s"),
        ("make -sj 16 --jobs=9 --jobs 9 -kj N={jobs}", "-sj 4 --jobs=4 --jobs 4 -kj 4 N=4"),
        ("make -kj default", "-k default"),
        ("gmake all -j", "all"),
        ("make -f -j9 -Cj9 -- -j9", "-f -j9 -Cj9 -- -j9"),
        ("ninja -C build", "-j4 -C build"),
        ("ninja -j1", "-j1"),
        ("ninja -vj0", "-vj4"),
        ("ninja -t query -j9", "-j4 -t query -j9"),
        ("cmake --build out -- -k", "--build out -j4 -- -k"),
        ("cmake --build out --parallel", "--build out --parallel 4"),
        ("cmake --build out -- -j1", "--build out -- -j1"),
        ("cmake --build --preset ci", "--build --preset ci"),
        ("cmake -S . -B out", "-S . -B out"),
        ("ctest -VV", "-j4 -VV"),
        ("ctest --parallel 9", "--parallel 4"),
        ("ctest --preset=ci", "--preset=ci"),
        ("cargo +stable test -j 9 -- -j9", "+stable test -- -j9"),
        ("cargo --config a.b=1 -q build -qj9", "--config a.b=1 -q build -q"),
        ("cargo build -j9 --features={jobs}", "build -j4 --features=4"),
        ("cargo run --bin server -j 9 -- -j 9", "run --bin server -- -j 9"),
        ("cargo nextest run -j 9", "nextest run -j 9"),
        ("cargo run server -j 9", "run server -j 9"),
        ("go test -p=9 -pgo=off ./... -args -p 9", "test -p=4 -pgo=off ./... -args -p 9"),
        ("go run . -p 8080", "run . -p 8080"),
        ("pytest -n 9", "-n 4"),
        ("pytest -n0", "-n0"),
        ("pytest -n auto", "-n auto"),
        ("nmake all", "all"),
    ],
)
def test_the_programs_own_command_line(told, line, expected):
    arguments, variables = told(line)
    assert arguments == expected
    makes_parallel = {"MAKEFLAGS"} if re.match("g?make ", line) and not re.search("-j1 |{jobs}", line) else set()
    assert set(SERIAL_BY_DEFAULT) & set(variables) == makes_parallel


@pytest.mark.parametrize(
    ("line", "variables", "expected"),
    [
        ("cmake --build out", {"CMAKE_BUILD_PARALLEL_LEVEL": 2}, "--build out -j2"),
        ("cmake --build out", {"MAKEFLAGS": "-j1"}, "--build out -j1"),
        ("ctest", {"CTEST_PARALLEL_LEVEL": 1}, "-j1"),
        ("cmake --build out", {"MAKEFLAGS": "-j2 --jobserver-auth=3,4"}, "--build out"),
        ("ninja", {"MAKEFLAGS": "-j2 --jobserver-auth=fifo:/a"}, ""),
        ("ninja", {"MAKEFLAGS": "-j8 --jobserver-auth=fifo:/a"}, "-j4"),
        ("ninja", {"MAKEFLAGS": "-j2 --jobserver-auth=3,4"}, "-j2"),
        ("ninja", {"MAKEFLAGS": "-j2"}, "-j4"),
    ],
)
def test_an_added_argument_does_not_override_a_lower_variable_or_a_jobserver(told, line, variables, expected):
    assert told(line, **variables)[0] == expected


@pytest.mark.parametrize(
    ("given", "for_make", "for_a_script"),
    [
        ("", JOBSERVER, ""),
        ("ks --no-print-directory", f"-ks --no-print-directory {JOBSERVER}", "ks --no-print-directory"),
        ("-j1", "-j1", "-j1"),
        ("kj1", "kj1", "kj1"),
        ("-k -j 16 -l 3", f"-k -l 3 {JOBSERVER}", "-k -j 4 -l 3"),
        ("-j", JOBSERVER, "-j 4"),
        (" -j2 --jobserver-auth=3,4", " -j2 --jobserver-auth=3,4", " -j2 --jobserver-auth=3,4"),
        ("-j --jobserver-fds=3,4", "-j --jobserver-fds=3,4", "-j --jobserver-fds=3,4"),
        ("k -j8 --jobserver-auth=3,4", "-k -j4", "-k"),
        (
            r"-Ia\ -j3 -- A=a\ -j9 B=\\ -j7",
            rf"-Ia\ -j3 {JOBSERVER} -- A=a\ -j9 B=\\ -j7",
            r"-Ia\ -j3 -- A=a\ -j9 B=\\ -j7",
        ),
    ],
)
def test_makeflags(told, given, for_make, for_a_script):
    assert told("make", MAKEFLAGS=given)[1]["MAKEFLAGS"] == for_make
    names = ["MAKEFLAGS", "MFLAGS", "GNUMAKEFLAGS", "CARGO_MAKEFLAGS"]
    _, variables = told(**dict.fromkeys(names, given))
    assert [variables[name] for name in names] == [for_a_script] * 4


@pytest.mark.parametrize(
    ("line", "variables", "is_parallel"),
    [
        ("make all install", {}, True),
        ("make -C clean all CLEAN=clean", {}, True),
        ("make clean", {}, True),
        ("make clean all", {}, False),
        ("make -s all distclean", {}, False),
        ("make", {"GNUMAKEFLAGS": "-j1"}, False),
    ],
)
def test_when_make_stays_serial(told, line, variables, is_parallel):
    assert told(line, **variables)[1].get("MAKEFLAGS") == (JOBSERVER if is_parallel else None)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"project/.cargo/config.toml": "[build]\njobs = 2"}, "2"),
        ({"project/.cargo/config.toml": "build.jobs = 64", ".cargo/config.toml": "build.jobs = 1"}, "4"),
        ({"project/.cargo/config.toml": "[alias]", ".cargo/config": "\ufeffbuild = { jobs = 1 }\r\n"}, "1"),
        ({"elsewhere/config.toml": "build.jobs = -9999"}, "1"),
        ({".cargo/config.toml": "include = [{ path = 'a.toml' }, 'b.toml']", ".cargo/a.toml": "build.jobs = 3"}, "3"),
        ({".cargo/config.toml": "include = ['config.toml', 'config.toml']"}, "4"),
        ({".cargo/config.toml": "[build"}, "4"),
    ],
)
def test_cargos_configuration_is_not_overridden(told, tmp_path, files, expected):
    for name, text in files.items():
        write(tmp_path / "home" / name, text)
    assert told(CARGO_HOME=tmp_path / "home/elsewhere")[1]["CARGO_BUILD_JOBS"] == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "-tags=saved -p=4"),
        ({"GOENV": "off"}, "-p=4"),
        ({"GOFLAGS": "-race -p=2"}, "-race -p=2"),
        ({"GOFLAGS": "--p=16 -race"}, "--p=16 -race -p=4"),
        ({"GOFLAGS": "-v", "GOMAXPROCS": "1"}, "-v -p=1"),
        ({"GOFLAGS": "-v", "GOMAXPROCS": "16"}, "-v -p=4"),
    ],
)
def test_go_keeps_its_other_flags_and_its_threads(told, tmp_path, variables, expected):
    for folder in (".config", "Library/Application Support"):
        write(tmp_path / "home" / folder / "go/env", "GOPROXY=off\nGOFLAGS=-tags=saved\n")
    _, found = told(**variables)
    assert (found["GOFLAGS"], found.get("GOMAXPROCS")) == (expected, variables.get("GOMAXPROCS"))
