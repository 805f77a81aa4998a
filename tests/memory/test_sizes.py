import asyncio

import pytest
from command.tools import NOTHING, files_in, spawngate

MIB, GIB = 2**20, 2**30
SIZES = {
    700 * MIB: ["700M", "700m", "700MB", "700 MiB", "700Mi", " 700 mb\r\n", "700\xa0MB", "700 megabytes", "0700M"],
    3 * MIB // 2: ["1.5M", "1.50 MiB", "1536k", "1536 KiB", "1572864B", "1572864 bytes", 3 * MIB // 2],
    GIB // 4: [".25G", "0.25gb", "\uff12\uff15\uff16\uff2d\uff22", "\u0662\u0665\u0666M"],
}
MISTAKES = {
    "700": "needs a unit, as in 700M",
    "1.5": "needs a unit, as in 1.5G",
    "1073741824": "needs a unit, as in 1073741824B",
    "1,5G": "without a comma",
    "0": "more than nothing",
    "0G": "more than nothing",
    "2000T": "at most 1024 TiB",
    **dict.fromkeys(["", "G", "-1G", "1e3M", "infG", "50%", "1G 5M", "1.2.3G", "5 apples", "5i", "9" * 5000], "700M"),
}


@pytest.mark.parametrize(("size", "expected"), [(size, bytes) for bytes, sizes in SIZES.items() for size in sizes])
def test_a_size_as_people_write_it(make_gate, size, expected):
    gate = make_gate(mode="observe")
    with gate.acquire(memory=size):
        assert gate.status().owners[0].slots[0].memory == expected


@pytest.mark.parametrize(("size", "advice"), MISTAKES.items(), ids=lambda it: it[:12])
def test_a_size_that_cannot_be_understood(make_gate, base, size, advice):
    said = spawngate("run", f"--memory={size}", *NOTHING, code=2).stderr
    assert said.startswith("spawngate")
    assert said.count("\n") == 1
    assert len(said) < 200
    assert "--memory" in said
    assert advice in said
    assert files_in(base) == []
    with pytest.raises(ValueError, match=f"^memory .*{advice}"):
        make_gate().acquire(memory=size)


@pytest.mark.parametrize(
    ("size", "kind"),
    [(0, ValueError), (-1, ValueError), (2**70, ValueError), (1.5, TypeError), (True, TypeError), (b"1G", TypeError)],
)
def test_a_value_that_is_no_size(make_gate, size, kind):
    gate = make_gate()
    calls = [
        lambda: gate.acquire(memory=size),
        lambda: gate.acquire_async(memory=size),
        lambda: gate.popen(NOTHING, memory=size),
        lambda: asyncio.run(gate.create_subprocess_exec(*NOTHING, memory=size)),
    ]
    for call in calls:
        with pytest.raises(kind, match=r"^memory must be a size"):
            call()
    assert gate.status().in_use == 0
