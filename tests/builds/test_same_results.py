"""Through the shims, a command does what it does without them."""

import os
import shutil
import socket
import sys

import pytest
from command.tools import spawngate

from .project import shares, write

pytestmark = pytest.mark.linux

# Each target ends only once the other has started.
SERVERS = """api web:
\tif test $@ = api; then echo up >meet; else cat meet; fi
"""
SERVER = """
import socket
with socket.create_server("server.sock", family=socket.AF_UNIX) as server:
    open("meet", "w").close()
    server.accept()[0].sendall(b"served")
"""
CLIENT = """
import socket
def test_server():
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("server.sock")
        assert client.recv(9) == b"served"
"""
SERIAL_TESTS = """
import os, time, pytest
@pytest.mark.parametrize("number", range(4))
def test_alone(number):
    os.mkdir("lock"); time.sleep(0.05); os.rmdir("lock")
"""
SERIAL_RUST_TEST = """#[test] fn {}() {{
    std::fs::create_dir("lock").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(50));
    std::fs::remove_dir("lock").unwrap();
}}
"""
CLEAN_AND_BUILD = "all:\n\ttouch product\nclean:\n\tsleep 0.2; rm -f product\n"
CASES = {
    "a bare make clean all": ({"Makefile": CLEAN_AND_BUILD}, "make clean all && ls product"),
    "a serial make below a parallel one": (
        {"Makefile": "top:\n\t$(MAKE) -j1 -f sub.mk clean all\n", "sub.mk": CLEAN_AND_BUILD},
        "make -j8 2>/dev/null && ls product",
    ),
    "serial tests": ({"test_serial.py": SERIAL_TESTS}, "pytest test_serial.py | grep -o '4 passed'"),
    "serial tests of cargo": (
        {
            "job0/src/lib.rs": "".join(map(SERIAL_RUST_TEST.format, "abc")),
            ".cargo/config.toml": "[env]\nRUST_TEST_THREADS = '1'\n",
        },
        "RUSTC_WRAPPER= cargo test -q --offline -p job0 --lib | grep -o '3 passed'",
    ),
    "a recursive make": (
        {"Makefile": "all:\n\t$(MAKE) -C sub X=1\n", "sub/Makefile": f"all: api web\n\techo $(X) $(MAKE)\n{SERVERS}"},
        "mkfifo sub/meet; make -j4 | sort; rm sub/meet",
    ),
    "a make that starts again": (
        {"Makefile": "all: api web\n-include made.mk\nmade.mk:\n\ttouch $@\n" + SERVERS},
        "make -sj4; rm made.mk",
    ),
    "a Makefile's defaults": (
        {"Makefile": "GOFLAGS ?= mine\nall:\n\techo $(GOFLAGS) $$CARGO_BUILD_JOBS {jobs} $(X)\n"},
        "make -j4 X={jobs}",
    ),
    "ninja that calls make": (
        {"build.ninja": "rule make\n  command = make clean all\nbuild out: make\n", "Makefile": CLEAN_AND_BUILD},
        "ninja && ls product",
    ),
    "two tools in a pipeline": (
        {
            "Makefile": "much:\n\tseq 100000\ncount:\n\twc -l\n",
            "build.ninja": "rule count\n  command = wc -l\n  pool = console\nbuild out: count\n",
        },
        "make -sj8 much | make -sj8 count; make -sj8 much | ninja",
    ),
    "a recipe that starts a server and then tests it": (
        {
            "server.py": SERVER,
            "test_client.py": CLIENT,
            "Makefile": "test:\n\tmake -j2 serve 2>/dev/null & cat meet; "
            "pytest -n 2 test_client.py | grep -o '1 passed'\n"
            f"serve:\n\t{sys.executable} server.py; rm server.sock\n",
        },
        "make -sj2 test",
    ),
    "a failure": ({"Makefile": "all:\n\texit 3\n"}, "make -j4; echo $?; make --jobs=x 2>&1 | head -n 1"),
    "versions": ({}, "make --version; ninja --version; cargo --version; cmake --version"),
}


@pytest.fixture
def compare(project, tmp_path, monkeypatch):
    """Runs a line without the shims, and then through them. Returns its output."""
    spawngate("shims", "install", tmp_path / "shims")
    os.mkfifo("meet")
    for tool in os.listdir("shims"):
        write(f"last/{tool}", "#!/bin/sh\necho another installation was chosen\n")

    def compare(files, line, before=(), after=(), **variables):
        for name, text in files.items():
            write(name, text)
        results = []
        for shims in ([], [tmp_path / "shims"]):
            path = os.pathsep.join(map(str, [*before, *shims, *after, os.environ["PATH"], tmp_path / "last"]))
            results.append(project.run(line, PATH=path, **variables))
        assert results[1] == results[0]
        assert results[0][0]
        assert results[0][2] == 0
        return results[0][0]

    return compare


@pytest.mark.parametrize(
    ("case", "cores"),
    [
        *((case, 8) for case in CASES),
        ("two tools in a pipeline", 1),
        ("a recipe that starts a server and then tests it", 1),
    ],
)
def test_a_shim_changes_no_result(compare, case, cores):
    compare(*CASES[case], SPAWNGATE_CPUS=cores)


@pytest.mark.parametrize("around", ["", "spawngate run --jobs auto -- sh -c '\"$@\"' -"], ids=["alone", "nested"])
def test_a_make_of_two_servers_starts_both_on_a_share_of_one(compare, around):
    assert compare({"Makefile": SERVERS}, f"{around} make -s -j2 api web", SPAWNGATE_CPUS=1) == "up\n"


def test_under_a_cap_with_room_a_recipe_can_start_more_builds_than_it_has_jobs(compare):
    recipe = "for it in api web; do make -sj2 $$it 2>/dev/null & done; sleep 0.3; make -sj2 ask 2>/dev/null; wait"
    # `api` and `web` cannot end until `ask` has started.
    targets = "api:\n\techo up >meet\nweb:\n\tcat >then <meet\nask:\n\tcat then\n"
    files = {"Makefile": f"test:\n\tmkfifo then; {recipe}; rm then\n{targets}"}
    assert compare(files, "make -sj2 test", SPAWNGATE_MAX_BUILDS=4) == "up\n"


def test_a_plain_make_in_a_recipe_is_as_parallel_as_without_the_shims(project, shims):
    """make 4.4 lets it join the jobserver, and earlier ones do not."""
    is_parallel = " 4.3" not in project.run("make --version")[0]
    write("outer.mk", "all:\n\tmake -s\n")
    build = project.start("make -s -j4 -f outer.mk")
    project.wait_for_jobs(peak := 4 if is_parallel else 1)
    assert project.finish(build) == (10, peak)


NEXT_ON_PATH = """#!/bin/sh
echo wrapper
IFS=:
for folder in $PATH; do
    test -x "$folder/make" && ! test "$folder/make" -ef "$0" && break
done
unset IFS
{} "$folder/make" {} "$@"
"""


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(("how", "adds"), [("exec", ""), ("", ""), ("exec", "-s")], ids=["exec", "child", "adding"])
@pytest.mark.parametrize("line", ["make", "make -j4"])
def test_another_wrapper_runs_once_for_each_call(compare, tmp_path, place, how, adds, line):
    files = {"other/make": NEXT_ON_PATH.format(how, adds), "Makefile": "all:\n\t+make -s inner\ninner:\n\techo built\n"}
    output = compare(files, line, **{place: [tmp_path / "other"]})
    assert (output.count("wrapper"), output.count("built")) == (2, 1)


def test_wrappers_that_keep_finding_each_other_end(project, shims, tmp_path):
    write("other/make", NEXT_ON_PATH.format("", "-s"))
    write("Makefile", "all:\n\techo built\n")
    assert project.run("make -j4", PATH=f"{shims}:{tmp_path}/other:{os.environ['PATH']}")[0].endswith("built\n")
    bash = os.path.dirname(shutil.which("bash"))
    line = f"PATH={shims}:{tmp_path}/other make"
    assert project.run(line, PATH=bash)[1:] == ("spawngate: make: not found\n", 127)


def test_a_program_of_go_run_sees_the_same_number_of_threads(slow_tools, compare):
    program = 'package main\nimport ("fmt"; "runtime")\nfunc main() { fmt.Println(runtime.GOMAXPROCS(0)) }\n'
    compare({"threads/main.go": program}, "go run ./threads; go build -o out ./threads && ./out", SPAWNGATE_CPUS=1)


COMPILES = {
    "Makefile": "program: a.o main.o\n\t$(CC) -o $@ $^\n",
    "a.c": "int a(void) { return 42; }\n",
    "main.c": '#include <stdio.h>\nint a(void);\nint main(void) { printf("%d\\n", a()); }\n',
}


@pytest.mark.parametrize("place", ["before", "after"])
def test_ccache_on_path_compiles_each_file_once(slow_tools, compare, tmp_path, place):
    line = "ccache -Cz >/dev/null; make -sB -j4 && ./program && ccache --print-stats | grep '^cache_miss'"
    output = compare(COMPILES, line, **{place: ["/usr/lib/ccache"]}, CCACHE_DIR=tmp_path / "cache")
    assert output.split() == ["42", "cache_miss", "2"]


@pytest.mark.parametrize("cap", [None, 1])
def test_sccache_outlives_the_build_that_started_it_and_holds_no_share(slow_tools, compare, project, tmp_path, cap):
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = {"SCCACHE_SERVER_PORT": free.getsockname()[1], "SCCACHE_DIR": tmp_path / "cache"}
    make = 'make -sB -j4 CC="sccache cc" && ./program'
    cargo = "cargo clean -q; RUSTC_WRAPPER=sccache CARGO_INCREMENTAL=0 cargo build -q --offline && echo built"
    try:
        line = f"sccache --stop-server >/dev/null 2>&1; {make}; {cargo}; {make}"
        assert compare(COMPILES, line, SPAWNGATE_MAX_BUILDS=cap, **server) == "42\nbuilt\n42\n"
        assert not shares()
    finally:
        assert project.run("sccache --stop-server", **server)[2] == 0
