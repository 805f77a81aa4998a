"""`spawngate status`, for programs."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from spawngate import CapReached, Deferred
from support.waiting import eventually

from .tools import HOSTILE, is_inert, pools, spawngate

MANUAL = (Path(__file__).parents[2] / "docs/status.md").read_text(encoding="utf-8")


def metrics(**options):
    parser = pytest.importorskip("prometheus_client.parser")
    text = spawngate("status", "--prometheus", **options).stdout
    assert is_inert(text)
    samples = [sample for family in parser.text_string_to_metric_families(text) for sample in family.samples]
    found = {(sample.name.removeprefix("spawngate_"), *sample.labels.values()): sample.value for sample in samples}
    assert len(found) == len(samples), "a series is there twice"
    return found


def shape(value):
    if isinstance(value, list):
        return [shape(item) for item in value[:1]]
    return {name: shape(inner) for name, inner in value.items()} if isinstance(value, dict) else None


def test_json_has_the_fields_that_the_manual_shows(make_gate, start):
    gate = make_gate(limit=2, name="host")
    with gate.acquire(weight=2, label="tab"):
        gate.pause()
        [pool] = pools()
    [owner] = pool["owners"]
    assert (pool["pool"], pool["limit"], pool["in_use"]) == ("terminals", 2, 2)
    assert (owner["name"], owner["pid"], owner["slots"][0]["label"]) == ("host", os.getpid(), "tab")
    example = json.loads(re.search(r'```json\n(\{"pools".*?)```', MANUAL, re.S)[1])
    assert shape(example) == shape({"pools": [pool]})


def test_json_keeps_text_exactly_and_is_inert(make_gate):
    with make_gate(name=HOSTILE).acquire(label=f"端{HOSTILE}"):
        text = spawngate("status", "--json", env={"PYTHONIOENCODING": "ascii"}).stdout
    [owner] = json.loads(text)["pools"][0]["owners"]
    assert (owner["name"], owner["slots"][0]["label"]) == (HOSTILE, f"端{HOSTILE}")
    assert is_inert(text)


def test_watching_json_gives_a_line_for_each_look(start, jobs):
    watcher = start("status", "--json", "--watch")
    uses = (json.loads(line)["pools"][0]["in_use"] for line in watcher.stdout)
    assert next(uses) == 0
    with jobs.acquire():
        assert 1 in uses


def test_metrics_add_up_the_owners_of_one_name(make_gate, jobs, sleepers):
    twins = [make_gate(name="twin", items=range(9)) for _ in range(2)]
    with twins[0].acquire(weight=2, memory="10M") as slot, twins[1].acquire(intent="automation"):
        slot.started(sleepers.start().pid)
        jobs.pause()
        with pytest.raises(Deferred):
            jobs.acquire(intent="automation")
        eventually(lambda: ("deferrals_total", "jobs", "paused") in metrics())
        found = metrics()
    expected = {
        ("limit", "terminals"): 9,
        ("in_use", "terminals"): 3,
        ("owner_in_use", "terminals", "twin"): 3,
        ("automatic_starting", "terminals"): 1,
        ("shared", "terminals"): 1,
        ("pauses", "terminals"): 0,
        ("pauses", "jobs"): 1,
    }
    assert {series: found[series] for series in expected} == expected
    assert found["oldest_slot_age_seconds", "terminals"] > 0
    assert {f"spawngate_{series[0]}" for series in found} == set(re.findall(r"`(spawngate_\w+)`", MANUAL))


def test_metrics_are_utf_8_and_names_stay_text(make_gate):
    names = ['端é "q" \\n\n}', HOSTILE, "\x1b", "\\x1b"]
    for name in names:
        make_gate(name=name)
    found = {series[2] for series in metrics(env={"PYTHONIOENCODING": "ascii"}) if series[0] == "owner_in_use"}
    assert found == {names[0], 'a\\x1b[2J\\x07\\r\n"q"\\\\u202e\\x9b\\x7f\\tz', "\\x1b"}


def test_counters_survive_their_daemons_and_their_ledger(make_peer, make_gate, base):
    with make_gate(limit=1) as gate, gate.acquire():
        for _ in range(3):
            with pytest.raises(CapReached):
                gate.acquire()
        daemon = make_peer(limit=1)
        daemon.run("try: gate.acquire(intent='automation')\nexcept Deferred: pass")
        daemon.start("gate.acquire(wait=True).release()")
        eventually(lambda: any(waiter.age > 1 for owner in gate.status().owners for waiter in owner.waiters))
    daemon.result()
    daemon.exit()
    shutil.rmtree(base)
    found = {series: value for series, value in metrics().items() if value}
    assert found.pop(("wait_seconds_total", "terminals", "host_cap")) >= 1
    assert found == {
        ("refusals_total", "terminals", "host_cap"): 3,
        ("deferrals_total", "terminals", "live_cap"): 1,
        ("waits_total", "terminals", "host_cap"): 1,
    }


def test_metrics_of_no_pool_still_parse():
    assert metrics() == {}
