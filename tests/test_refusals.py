import logging
import os
import pickle

import pytest
from spawngate import CapReached, Deferred, Refused, UnderPressure

LANGUAGES = ["en", "es", "fr", "ja", "ko", "zh"]


def refusal_of(gate, **request):
    with pytest.raises(Refused) as caught:
        gate.acquire(**request)
    return caught.value


def test_a_full_cap_names_the_largest_holders(make_gate, make_peer):
    gate, peer = make_gate(limit=4, name="small"), make_peer(limit=4, name="large")
    peer.hold(3)
    with gate.acquire():
        refusal = refusal_of(gate, label="tab 7")
    assert type(refusal) is CapReached
    assert (refusal.code, refusal.reason, refusal.at_cap) == ("terminal_host_cap", "host_cap", True)
    assert (refusal.in_use, refusal.limit, refusal.label, refusal.retry_after) == (4, 4, "tab 7", None)
    holders = [(holder.name, holder.pid, holder.in_use) for holder in refusal.holders]
    assert holders == [("large", peer.run("os.getpid()"), 3), ("small", os.getpid(), 1)]
    assert f"large (pid {holders[0][1]}) holds 3, the oldest for " in str(refusal)


def test_a_deferral_starts_with_its_code(make_gate):
    gate = make_gate(limit=1, pressure=lambda: "ok")
    with gate.acquire():
        refusal = refusal_of(gate, intent="automation")
    assert (type(refusal), refusal.code, refusal.at_cap) == (Deferred, "terminal_spawn_deferred:live_cap", True)
    assert str(refusal).startswith("terminal_spawn_deferred:live_cap ")


def test_under_pressure_has_its_code(make_gate):
    refusal = refusal_of(make_gate(pressure=lambda: "critical"), restore=True, timeout=0)
    assert (type(refusal), refusal.reason, refusal.at_cap) == (UnderPressure, "pressure", False)
    assert refusal.code == str(refusal) == "terminal_spawn_refused: host under pressure"


@pytest.mark.parametrize("pool", ["terminals", "ffmpeg"])
def test_the_message_comes_in_six_languages(make_gate, pool):
    gate = make_gate(pool, limit=1, name="{0}\x1b[2J\n")
    with gate.acquire():
        refusal = refusal_of(gate)
    messages = {language: refusal.message(language) for language in LANGUAGES}
    assert len(set(messages.values())) == 6
    assert str(refusal) == messages["en"]
    assert ("terminal" in messages["en"]) == (pool == "terminals")
    for message in messages.values():
        assert ("ffmpeg" in message) == (pool == "ffmpeg")
        assert r"{0}\x1b[2J\n" in message
    for locale, language in {
        "fr_CA.UTF-8": "fr",
        "ZH-Hans": "zh",
        " ko ": "ko",
        "de": "en",
        "": "en",
        "fry": "en",
    }.items():
        assert refusal.message(locale) == messages[language]


@pytest.mark.parametrize(
    ("options", "advice"), [({}, "Pass wait=True to wait"), ({"timeout": 0.01}, "Allow a longer timeout")]
)
@pytest.mark.parametrize("weight", [1, 2])
def test_outside_a_pool_of_terminals_a_refusal_says_how_to_wait(make_gate, options, advice, weight):
    gate = make_gate("jobs", limit=2)
    with gate.acquire(weight=3 - weight):
        refusal = refusal_of(gate, weight=weight, **options)
    assert advice in str(refusal) == pickle.loads(pickle.dumps(refusal)).message()
    assert "Close" not in str(refusal)
    assert all(("wait=True" in refusal.message(language)) == (not options) for language in LANGUAGES)


def test_decisions_are_logged(make_gate, caplog):
    caplog.set_level(logging.DEBUG, "spawngate")
    gate = make_gate(limit=1)
    with gate.acquire(label="first"):
        refusal_of(gate, timeout=0.05)
    for part in ("granted <Slot in 'terminals', starting, \"first\">", "waiting for a free slot", "refused (host_cap)"):
        assert part in caplog.text


def test_a_failing_log_handler_changes_no_decision(make_gate, caplog, base):
    class Failing(logging.Handler):
        def handle(self, record):
            raise OSError("the log's disk is full")

    caplog.set_level(logging.DEBUG, "spawngate")
    logger, handler = logging.getLogger("spawngate"), Failing()
    logger.addHandler(handler)
    try:
        base.touch()
        gate = make_gate(limit=1)
        with gate.acquire():
            assert type(refusal_of(gate)) is CapReached
        assert not gate.status().shared
    finally:
        logger.removeHandler(handler)
