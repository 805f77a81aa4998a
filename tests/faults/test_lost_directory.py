"""A cleaner or a person takes the directory away from under gates that hold slots."""

import shutil
import subprocess

import pytest
from command.tools import COMMAND, logged, pools
from support.waiting import eventually

from .checks import assert_is_well, files_in


def delete(folder):
    # In one step: a gate that publishes during a deletion would make it fail.
    shutil.rmtree(move(folder), ignore_errors=True)


def move(folder):
    return folder.rename(folder.with_name("moved"))


def replace_with_a_copy(folder):
    copy = folder.with_name("copy")
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".next"))
    move(folder)
    # A gate may have made a new one already, and then keeps it.
    shutil.move(copy, folder)


def remove(pattern):
    def remove_them(ledger):
        for path in list(ledger.glob(pattern)):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()

    return remove_them


LOSSES = {
    "deleted": delete,
    "deleted with its parent": lambda ledger: delete(ledger.parent),
    "moved": move,
    "moved with its parent": lambda ledger: move(ledger.parent),
    "replaced with a copy": replace_with_a_copy,
    "emptied": remove("*"),
    "entries removed": remove("*.held"),
    "markers removed": remove("*.mark"),
    "drafts removed": remove(".next"),
}
each_loss = pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)


@each_loss
def test_idle_gates_publish_again_in_one_place(make_gate, ledger, lose):
    idle = [make_gate(limit=4, refresh=0.05, on_ledger_error=mode) for mode in ("local", "raise")]
    slots = [gate.acquire() for gate in idle]
    lose(ledger)
    eventually(lambda: len(list(ledger.glob("*.held"))) == len(list(ledger.glob("*.mark"))) == 2)
    with make_gate(limit=4) as newcomer:
        assert [gate.status().in_use for gate in (newcomer, *idle)] == [2, 2, 2]
    for gate, slot in zip(idle, slots, strict=True):
        slot.release()
        gate.close()
    assert files_in(ledger) == []


@pytest.mark.parametrize("loss", ["deleted with its parent", "entries removed"])
def test_a_holder_that_does_nothing_is_counted_again_long_before_its_refresh_and_it_is_logged(make_gate, base, loss):
    with make_gate(name="holder", refresh=3600, stale_after=None).acquire(memory="10M"):
        LOSSES[loss](base / "terminals")
        [line] = eventually(logged)
        assert (line["event"], line["name"], "published again" in line["detail"]) == ("trouble", "holder", True)
        eventually(lambda: list(base.glob(".memory/*.held")))
        status = make_gate().status()
        assert (status.in_use, status.memory.promised) == (1, 10 << 20)


@each_loss
def test_a_gate_moves_before_it_grants_again(make_daemon, ledger, lose):
    first, second = make_daemon(), make_daemon(on_ledger_error="raise")
    first.hold(1)
    second.hold(1)
    lose(ledger)
    first.hold(1)
    second.hold(1)
    for daemon in (first, second):
        assert daemon.run("free(), warned") == [0, []]
        assert_is_well(daemon)
    first.kill()
    assert second.run("free()") == 2
    second.exit()
    assert files_in(ledger) == []


@each_loss
def test_releasing_and_closing_leave_no_phantom(make_gate, ledger, lose):
    releasing, closing = make_gate(limit=4), make_gate(limit=4, on_ledger_error="raise")
    slots = [releasing.acquire(), closing.acquire()]
    lose(ledger)
    slots[0].release()
    closing.close()
    assert make_gate(limit=4).status().in_use == 0


def test_a_waiter_follows_the_directory(make_daemon, ledger):
    holder, waiter = make_daemon(), make_daemon()
    holder.hold(4)
    waiter.start("gate.acquire(timeout=30).release()")
    eventually(lambda: holder.run("gate.status().waiting"))
    # Stopped until the holder has published again, or it would be let in at once.
    waiter.stop()
    delete(ledger)
    assert holder.run("gate.status().waiting") == 0
    waiter.go_on()
    eventually(lambda: holder.run("gate.status().waiting"))
    holder.run("slots.pop().release()")
    waiter.result()


def test_a_gate_that_closes_leaves_its_children_in_the_new_directory(make_daemon, ledger, sleepers):
    daemon = make_daemon()
    sleepers.take(daemon.spawn())
    delete(ledger)
    daemon.exit()
    assert make_daemon().run("free()") == 3


def test_a_symlink_that_is_pointed_elsewhere_is_followed(make_gate, tmp_path):
    link = tmp_path / "link"
    for name in ("old", "new"):
        (tmp_path / name).mkdir(0o700)
    link.symlink_to("old")
    gate = make_gate(directory=link)
    with gate.acquire():
        link.unlink()
        link.symlink_to("new")
        with gate.acquire():
            assert make_gate(directory=tmp_path / "new").status().in_use == 2
            assert files_in(tmp_path / "old") == []


def test_commands_go_on_waiting_while_the_ledger_is_removed_file_by_file(base, sleepers, tmp_path):
    started = tmp_path / "started"
    command = [*COMMAND, "run", "--quiet", "--limit", "2", "sh", "-c", f"echo >>{started}; exec sleep 300"]
    for _ in range(6):
        sleepers.keep(subprocess.Popen(command))

    def is_settled():
        return [(pool["in_use"], pool["waiting"]) for pool in pools()] == [(2, 4)]

    for _ in range(2):
        eventually(is_settled)
        shutil.rmtree(base / "jobs", ignore_errors=True)
    eventually(is_settled)
    assert started.read_text() == "\n\n"
