"""The FastAPI example under the real uvicorn."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.waiting import eventually

from .rig import CALM, assert_is_paused_with_the_cure, fetch

pytest.importorskip("uvicorn")
pytest.importorskip("fastapi")
pytestmark = pytest.mark.unix

# What people write first: a gate that is left to the end of the interpreter.
NEVER_CLOSED = "spawngate._gate.Gate.__exit__ = lambda gate, *_: kept.append(gate); kept = []"


@pytest.fixture
def serve(servers, folder):
    def serve(change=""):
        (folder / "main.py").write_text(f"{CALM}\n{change}\nfrom fastapi_app import app")
        return servers.python("-m", "uvicorn", "main:app", f"--uds={folder}/socket", "--log-level=warning")

    return serve


def post(folder, user="ana"):
    return fetch(folder / "socket", "POST", f"/thumbnails?user={user}")


@pytest.mark.parametrize("closes", [True, False], ids=["the recipe", "with a gate that is not closed"])
def test_an_orderly_stop_is_no_crash(serve, folder, ffmpegs, make_gate, closes):
    server = serve("" if closes else NEVER_CLOSED)
    ffmpegs.let_finish()
    assert post(folder) == (200, '{"exit":0}')
    server.terminate()
    assert server.wait() == -signal.SIGTERM
    assert_is_paused_with_the_cure(make_gate("ffmpeg", state_dir=folder / "state"), unless=closes)


def test_it_keeps_to_the_cap_and_after_a_crash_answers_429(serve, folder, ffmpegs, make_gate):
    pool, server = make_gate("ffmpeg", limit=3), serve()
    with ThreadPoolExecutor(4) as clients:
        answers = [clients.submit(post, folder, user) for user in "aaab"]
        eventually(lambda: (len(ffmpegs.running()), pool.status().waiting) == (3, 1), within=40)
        ffmpegs.let_finish()
    assert ([answer.result()[0] for answer in answers], ffmpegs.peak()) == ([200] * 4, 3)
    server.kill()
    server.wait()
    serve()
    status, text = post(folder)
    assert (status, "terminal_spawn_deferred:paused" in text) == (429, True)
