"""Every link and code block of the manual is true. The rule for a block depends on its fence:

python  It runs. The python blocks of a page share one process and one namespace, which starts empty.
sh      It runs in a shell of its own, and every command in it must succeed. Two commands cannot run inside the suite:
        - `make X` is run as `make -n X` in the checkout, so X must be a target.
        - `pip install` must name the checkout, `.` or `".[extra]"`, with extras that exist. `make package` runs the
          README's blocks that install, whole, in a fresh clone. On another page such a block holds nothing else.
json    It parses.
text    Output or a format, which is not checked.

A page's blocks run in order, with a temporary ledger, home and working directory, which holds a copy of docs/.
`python` and `spawngate` are those under test. Background processes last until the end of the page. No variable moves
Orca's pool, so a block that uses it must name a directory on the same line.

A block that cannot run by itself, in any language, has `<!-- from: path/in/the/checkout -->` on the line before it.
It is then consecutive lines of that file, less their common indentation, and a test must run the file.

Any other fence fails, and so does a block that is indented instead of fenced.
"""

import json
import re
import shlex
import textwrap
from contextlib import ExitStack
from importlib.metadata import metadata

import pytest
from support.manual import README, ROOT, blocks, enter_workplace, find_tests_naming, new_python, run_block

pytestmark = pytest.mark.unix

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
USES_ORCAS_OWN_POOL = re.compile(r"^(?!.*directory).*(\.orca\(|--orca\b)", re.M)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    enter_workplace(ROOT, tmp_path, monkeypatch)


def check_page(page):
    with ExitStack() as stack:
        python = stack.enter_context(new_python())
        for block in blocks(page):
            if block.source:
                check_quotation(block)
            elif block.language in ("python", "sh") and USES_ORCAS_OWN_POOL.search(block.code):
                raise AssertionError(f"{block} would join the user's own Orca daemons")
            elif block.installs:
                check_install(block)
            elif block.language in ("python", "sh"):
                run_block(block, python, stack)
            elif block.language == "json":
                json.loads(block.code)
            else:
                assert block.language == "text", f"{block} has no known fence language: {block.language!r}"


def check_quotation(block):
    source = ROOT / block.source
    assert source.is_file(), f"{block} quotes {block.source}, which does not exist"
    lines, length = source.read_text(encoding="utf-8").splitlines(keepends=True), block.code.count("\n")
    parts = (textwrap.dedent("".join(lines[start : start + length])) for start in range(len(lines)))
    assert block.code.strip(), f"{block} is empty"
    assert textwrap.dedent(block.code) in parts, f"{block} is not a part of {block.source}:\n{block.code}"
    is_tested = (source.is_relative_to(ROOT / "tests") and source.suffix == ".py") or find_tests_naming(source)
    assert is_tested, f"{block} quotes {block.source}, which no test names"


def check_install(block):
    extras = metadata("spawngate").get_all("Provides-Extra")
    accepted = [".", *(f".[{extra}]" for extra in extras)]
    for line in block.code.splitlines():
        install = re.search(r"\bpip3? install\b([^&;|#]*)", line)
        if install:
            targets = [word for word in shlex.split(install[1]) if not word.startswith("-")]
            assert any(target in accepted for target in targets), f"{block} installs none of {accepted}"
        is_alone = install and not re.search("[&;|]", line)
        assert is_alone or block.page == README, f"{block} installs, so nothing would run {line!r}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_block_is_true(page):
    check_page(page)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nGate()\n```", "NameError"),
        ("```python\nx = 1\n```\n- item\n\n  ```python\n  assert x == 2\n  ```", "page.md:6 raises AssertionError"),
        ("```python\ndef test_it(): ...\n```", "nothing would call"),
        ("```sh\nfalse | cat\ntrue\n```", "exits with 1"),
        ("```sh\nmake no-such-target\n```", "exits with"),
        ("```sh\npip install spawngate\n```", "installs none of"),
        ("```sh\npip install '.[no-such-extra]'\n```", "installs none of"),
        ("```sh\npip install .\nfalse\n```", "nothing would run 'false'"),
        ("```sh\necho spawngate status --orca\n```", "own Orca daemons"),
        ("```json\n{,}\n```", "Expecting property name"),
        ("```bash\ntrue\n```", "no known fence language"),
        ("    indented", "no known fence language"),
        ("<!-- from: tests/conftest.py -->\n```python\nimport o\n```", "is not a part of"),
        ("<!-- from: no/such.py -->\n```python\nimport os\n```", "does not exist"),
        ("<!-- from: rustfmt.toml -->\n```toml\n" + (ROOT / "rustfmt.toml").read_text() + "```", "no test names"),
    ],
)
def test_a_false_block_fails(tmp_path, text, complaint):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises((AssertionError, json.JSONDecodeError), match=complaint):
        check_page(page)
