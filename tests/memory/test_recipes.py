"""The guide's recipes, with the real programs, in a cgroup that holds a few of them."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import closing

import pytest
from programs.rig import Servers
from support.cgroups import MIB, inside, limit_memory, oom_kills
from support.manual import EXAMPLES
from support.waiting import eventually

pytestmark = pytest.mark.linux

PAGE = """<script>
    held = new Uint8Array(150 << 20).fill(1);
    for (const end = Date.now() + 2000; Date.now() < end; );
    document.title = "page {}";
</script>"""


@pytest.fixture
def start(cgroup, tmp_path):
    """Runs an example in the cgroup. What it prints goes to the file `output`."""
    to_file = ["sh", "-c", 'exec "$@" > output', "sh"]
    with closing(Servers(tmp_path)) as servers:
        yield lambda example, *words, **variables: servers.start(
            *inside(cgroup), *to_file, sys.executable, EXAMPLES / example, *words, **variables
        )


def watch(program, gate):
    """The most slots that were held at once, and the highest peak, in MiB."""
    most, peak = 0, 0
    while program.poll() is None:
        slots = [slot for owner in gate.status().owners for slot in owner.slots if slot.pid]
        most, peak = max(most, len(slots)), max([peak, *(slot.memory_peak or 0 for slot in slots)])
        time.sleep(0.1)
    assert program.returncode == 0
    return most, peak / MIB


@pytest.fixture
def films(tmp_path):
    pytest.importorskip("ffmpeg")
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    films = [tmp_path / f"{number}.mkv" for number in range(5)]
    source = ["-f", "lavfi", "-i", "testsrc=size=1280x720:duration=2", "-preset", "ultrafast"]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *source, films[0]], check=True)
    for film in films[1:]:
        film.hardlink_to(films[0])
    return films


def test_ffmpeg(cgroup, films, start, make_gate):
    limit_memory(cgroup, 1050)
    most, peak = watch(start("encode_films.py", *films), make_gate("encoders"))
    assert (most, oom_kills(cgroup)) == (2, 0)
    assert 200 < peak <= 350
    assert all(film.with_suffix(".mkv.mp4").stat().st_size for film in films)


def test_ffmpeg_gets_kills_if_the_gate_only_observes(cgroup, films, start):
    limit_memory(cgroup, 1050)
    start("encode_films.py", *films, SPAWNGATE_MODE="observe")
    assert eventually(lambda: oom_kills(cgroup), within=40)


@pytest.mark.skipif("WITH_BROWSERS" not in os.environ, reason="only in make browsers")
@pytest.mark.parametrize("example", ["selenium_titles.py", "playwright_titles.py"])
def test_chromium(cgroup, start, make_gate, tmp_path, example):
    """Playwright's browsers start through gated_chromium.sh."""
    # Root cannot use its sandbox, and it is to reach no network.
    flags = "--no-sandbox '--host-resolver-rules=MAP * ~NOTFOUND'"
    (tmp_path / "chromium").write_text(f'#!/bin/sh\nexec {shutil.which("chromium")} {flags} "$@"\n')
    (tmp_path / "chromium").chmod(0o700)
    pages = [tmp_path / f"{number}.html" for number in range(8)]
    for number, page in enumerate(pages):
        page.write_text(PAGE.format(number))
    limit_memory(cgroup, 1500)
    path = os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]])
    program = start(example, *(page.as_uri() for page in pages), PATH=path, SE_OFFLINE="true")
    most, peak = watch(program, make_gate("browsers"))
    print(f"{example}: {most} browsers at once, with a peak of {peak:.0f} MiB")
    assert 200 < peak <= 500
    assert 2 <= most <= 1500 // peak
    assert oom_kills(cgroup) == 0
    assert (tmp_path / "output").read_text().splitlines() == [f"page {number}" for number in range(8)]
