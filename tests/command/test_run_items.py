"""`spawngate run --items`, and items in status and doctor."""

import pytest
from support.waiting import eventually

from .test_run_nesting import RUN
from .test_status_formats import metrics
from .tools import HOSTILE, NOTHING, PYTHON, files_in, is_inert, pools, spawngate, unwrapped

SAYS = [*PYTHON, "import os, sys; print(ascii(os.environ['SPAWNGATE_ITEMS']), flush=True); sys.stdin.read()"]


def given(*options):
    return spawngate("run", *options, *SAYS, input="").stdout.strip()


def hold(start, *options):
    holder = start("run", *options, *SAYS)
    return holder, holder.stdout.readline().strip()


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        *((typed, "0,1") for typed in ("0,1", " 0, 1, ", "0\r\n1\r\n", "0..1", "0 .. 1", "\uff10..\uff11", "0\uff0c1")),
        *((typed, "0,1") for typed in ("0 1", "0; 1", "[0, 1]", "{0..1}")),
        ("[::1],gpu 0", "[::1],gpu 0"),
        ("008..010,x,7..7", "008,009,010,x,7"),
        ("../a,my db,$HOME", "../a,my db,$HOME"),
        ("9000-9009,", "9000-9009"),
    ],
)
def test_a_list_as_people_write_it(typed, names):
    assert given("--items", typed, "--jobs", "1..9") == ascii(names)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        *((["--items", it], "empty") for it in ("", " \n")),
        (["--items", "a,,b"], "1 to 256 characters"),
        (["--items", "9099..9000"], "as in 9000..9099"),
        (["--items", "9000-9099"], "for a range write 9000..9099"),
        *((["--items", it], "whole numbers") for it in ("a..c", "1..", "1...3", "-1..1", "0.." + "9" * 30)),
        *((["--items", it], "at most 4096") for it in ("1..4097", "0..18446744073709551615")),
        (["--items", "a,b", "--weight", "3"], "at most 2, which is the number of items"),
        (["--items", "a,b", "--jobs", "3..4"], "at most 2, which is the number of items"),
        (["--item-env", "GPU"], "needs argument --items"),
        (["--items", "a", "--item-env", "A=1"], "name of a variable"),
    ],
    ids=lambda it: str(it)[-24:],
)
def test_a_mistake_is_one_line_and_holds_nothing(base, options, said):
    [line] = spawngate(
        "run", *map("=".join, zip(options[::2], options[1::2], strict=True)), *NOTHING, code=2
    ).stderr.splitlines()
    assert said in line
    assert files_in(base) == []


def test_commands_and_gates_share_a_pool_and_the_next_gets_the_first_name_again(start, make_gate):
    assert [given("--items", "a,b") for _ in range(3)] == ["'a'"] * 3
    with make_gate("jobs", items=["a", "b"]).acquire():
        assert hold(start, "--items", "a,b")[1] == "'b'"
        spawngate("run", "--items", "a,b", "--no-wait", *NOTHING, code=75)
        waiter = start("run", "--items=a,b", "--item-env=GPU", *PYTHON, "import os; print(os.environ['GPU'])")
        eventually(lambda: pools("jobs")[0]["waiting"])
    assert waiter.communicate() == ("a\n", "")


def test_a_command_keeps_to_a_cap_that_a_gate_has_set_but_not_to_its_number_of_items(make_gate):
    with make_gate("jobs", items=["a"]) as short, short.acquire():
        assert given("--items", "a,b") == "'b'"
    with make_gate("jobs", items=["a", "b"], limit=1).acquire():
        spawngate("run", "--items", "a,b", "--no-wait", *NOTHING, code=75)


def test_a_nested_command_borrows_a_slot_and_never_an_item():
    capped = ["--items", "a,b", "--limit", "1"]
    assert given(*capped, *RUN, *capped) == "'b'"
    assert given(*capped, *RUN, "--pool", "other") == "'a'"
    [line] = spawngate("run", "--items=a", *RUN, "--items=a", *NOTHING, code=75).stderr.splitlines()
    assert "deadlock: this request waits for an item of jobs, which are never lent" in line


def test_status_and_metrics_show_who_has_which_as_text(make_gate):
    with make_gate("gpus", items=[HOSTILE, "007", *range(9)], name="trainer").acquire(weight=10):
        assert pools()[0]["owners"][0]["slots"][0]["items"][:3] == [HOSTILE, "007", "0"]
        shown = spawngate("status", env={"COLUMNS": 200}).stdout
        assert is_inert(shown)
        assert "gpus: 10 of 11 in use" in shown
        assert ",007,0,1,2,3,4,5 and 2 more" in shown
        assert ",5,6,7" in spawngate("status", "--all", env={"COLUMNS": 200}).stdout
        held = [key for key in metrics() if key[0] == "item_in_use"]
        assert (len(held), held[1]) == (10, ("item_in_use", "gpus", "trainer", "007"))


def test_doctor_reports_different_lists_and_not_a_higher_saved_cap(start):
    spawngate("limit", "jobs", "8")
    assert [hold(start, "--items", names)[1] for names in ("a,b,c", "c,b,a")] == ["'a'", "'c'"]
    assert "disagree" not in spawngate("doctor", code=0).stdout
    assert spawngate("limit", "jobs").stdout.startswith("jobs: 3 (the number of its items")
    assert hold(start, "--items", "a,c,d,e")[1] == "'d'"
    said = unwrapped(spawngate("doctor", code=1).stdout)
    assert "gates list different items" in said
    assert 'has 4, starting "a,c,d,e"' in said
    assert said.count("problem:") == 1
