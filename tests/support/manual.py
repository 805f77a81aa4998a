"""The code blocks of the manual, and the means to run them."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from .processes import Peer, PeerError

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
# `make compat` names those of the last release.
EXAMPLES = Path(os.environ.get("EXAMPLES", ROOT / "docs/examples"))
DRY_MAKE = f'make() {{ command make --dry-run --directory {shlex.quote(str(ROOT))} "$@"; }}; '


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str
    source: str | None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def installs(self):
        return self.language == "sh" and re.search(r"\bpip3? install\b", self.code) is not None


def blocks(page):
    text = page.read_text(encoding="utf-8")
    line_before = ["", *text.split("\n")]
    for token in MarkdownIt().parse(text):
        if token.type in ("fence", "code_block"):
            source = re.fullmatch(r"\s*<!-- from: (\S+) -->\s*", line_before[token.map[0]])
            yield Block(page, token.map[0] + 1, token.info.strip(), token.content, source and source[1])


def find_tests_naming(source):
    is_named = re.compile(rf"\b{re.escape(source.stem)}\b").search
    tests = (path for path in (ROOT / "tests").rglob("*.py") if path.name != "test_docs.py")
    return [test for test in tests if is_named(test.read_text(encoding="utf-8"))]


def enter_workplace(checkout, tmp_path, monkeypatch):
    """A home, and a working directory that holds a copy of the checkout's docs/."""
    shutil.copytree(checkout / "docs", tmp_path / "work/docs")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def new_python():
    """For the python blocks of one page."""
    python = Peer()
    python.run("page = sys.modules['__main__'] = type(sys)('__main__')")
    return python


def run_block(block, python, stack):
    """What a sh block leaves in the background ends with `stack`."""
    if block.language == "sh":
        stack.enter_context(shell_run(block, prelude=DRY_MAKE))
        return
    assert not re.search(r"^(async )?def test_", block.code, re.M), f"{block} defines a test that nothing would call"
    try:
        python.run(f"exec(compile({block.code!r}, {str(block)!r}, 'exec'), vars(page))")
    except PeerError as error:
        raise AssertionError(f"{block} raises {error}:\n{block.code}") from None


@contextlib.contextmanager
def shell_run(block, *, prelude="", **options):
    """Runs a block, in which every command must succeed. What it leaves in the background ends with the context."""
    command = ["bash", "--posix", "-e", "-o", "pipefail", "-c", prelude + block.code, str(block)]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        shell = subprocess.Popen(command, start_new_session=True, **streams, **options)
        try:
            status = shell.wait()
            output.seek(0)
            assert status == 0, f"{block} exits with {status}:\n{block.code}\n{output.read()}"
            yield
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
