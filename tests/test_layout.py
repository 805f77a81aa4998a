"""The rules of docs/architecture.md that no compiler keeps."""

import graphlib
import re
from pathlib import Path

import pytest

RUST = Path(__file__).parents[1] / "rust"
CRATES = ["protocol", "system", "spawngate", "command", "bindings"]


def modules(crate):
    """Each module's path in its crate, and its text without its tests."""
    source = RUST / crate / "src"
    for file in source.rglob("*.rs"):
        path = tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("mod", "lib"))
        if not {"tests", "fixtures"} & set(path):
            yield path, re.split(r"#\[cfg\(test\)\]\nmod tests \{", file.read_text(encoding="utf-8"))[0]


@pytest.mark.parametrize("crate", CRATES)
def test_no_modules_use_each_other_in_a_circle(crate):
    known, uses = dict(modules(crate)), {}
    for path, text in known.items():
        for start, names in re.findall(r"^use (crate|super)::(\w+|\{[^}]*\})", text, re.MULTILINE):
            parent = () if start == "crate" else path[:-1]
            for name in re.findall(r"\w+", names):
                for used in {"os": ["linux", "macos", "windows"], "family": ["unix", "windows"]}.get(name, [name]):
                    assert (*parent, used) in known or used == "files", f"{path} takes {used} from its parent"
                    uses.setdefault(path[: len(parent) + 1], set()).add((*parent, used))
    assert uses
    graphlib.TopologicalSorter({user: used - {user} for user, used in uses.items()}).prepare()


@pytest.mark.parametrize("crate", ["protocol", "spawngate"])
def test_only_the_seam_reaches_the_machine(crate):
    direct = r"\b(fs|env|net|File|SystemTime)::|std::(process|time::Instant)|thread::(sleep|spawn)|\.exists\(\)"
    assert [path for path, text in modules(crate) if re.search(direct, text)] == []
    assert any(re.search(direct, text) for _, text in modules("system"))


@pytest.mark.parametrize("crate", ["protocol", "spawngate", "command", "bindings"])
def test_a_type_has_its_own_methods_in_the_file_that_defines_it(crate):
    inherent = r"^impl(?:<.*?>)? (\w+)(?:<(?:(?! for ).)*>)? \{"
    found = [(path, name, text) for path, text in modules(crate) for name in re.findall(inherent, text, re.MULTILINE)]
    assert found
    assert [(path, name) for path, name, text in found if not re.search(rf"\b(struct|enum) {name}\b", text)] == []
