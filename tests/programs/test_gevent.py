import importlib.util

import pytest
from runtime.observing import answer, expect, expect_published
from runtime.test_many_gates import assert_serves_a_crowd

pytestmark = pytest.mark.unix

BEFORE_PATCHING = {
    "patched first": "pass",
    "as with gunicorn --preload": "gate = join()",
    "used before patching": "gate = join(); gate.acquire().release()",
}


class GreenletCases:
    """For any library of greenlets. The peer knows it as `green`."""

    library: str
    patch: str
    # What the program must do to be given the keeper's log lines.
    fetch_lines: str

    @pytest.fixture(params=BEFORE_PATCHING.values(), ids=BEFORE_PATCHING)
    def make_patched(self, request, make_peer):
        # Looked for and not imported, which would warn or patch in this process.
        if not importlib.util.find_spec(self.library):
            pytest.skip(f"needs {self.library}")

        def make(**options):
            peer = make_peer(with_gate=False)
            peer.run(f"""
                join = lambda: Gate(pressure=None, **{options!r})
                {request.param}
                import {self.library} as green
                {self.patch}
                gate = globals().get("gate") or join()
                def until(condition):
                    while not condition():
                        green.sleep(0.005)
            """)
            return peer

        return make

    def test_a_waiter_leaves_the_hub_running_and_can_be_killed_or_woken(self, make_gate, make_patched):
        gate, peer = make_gate(limit=1), make_patched(limit=1)
        with gate.acquire():
            queue_and_kill = """
                codes = []
                waiters = [green.spawn(lambda: codes.append(gate.run(["true"], wait=True).returncode)) for _ in "abc"]
                until(lambda: gate.status().waiting == 3)
                for _ in range(20):
                    green.sleep(0.002)
                waiters[0].kill()
            """
            answer(peer, queue_and_kill, "the hub has stalled")
            assert gate.status().waiting == 2
        assert answer(peer, "until(lambda: len(codes) == 2); codes", "the waiters were not woken") == [0, 0]
        assert gate.status().in_use == 0
        peer.exit()

    def test_a_waiter_is_woken_in_a_program_with_over_a_thousand_descriptors(self, make_gate, make_patched):
        gate, peer = make_gate(limit=1), make_patched(limit=1)
        with gate.acquire():
            peer.run("""
                import resource
                resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
                many = [os.dup(0) for _ in range(1024)]
                green.spawn(lambda: slots.append(gate.acquire(wait=True)))
                until(lambda: gate.status().waiting)
                green.sleep(0.01)
            """)
        answer(peer, "until(lambda: slots)", "the waiter was not woken")

    def test_the_end_of_a_child_is_published_and_wakes_a_waiter(self, make_gate, make_patched, sleepers, ledger):
        gate, peer = make_gate(limit=1), make_patched(limit=1)
        first = sleepers.take(peer.spawn())
        peer.run(
            "green.spawn(lambda: slots.append(gate.popen(SLEEP, wait=True))); until(lambda: gate.status().waiting)"
        )
        sleepers.end(first)
        second = answer(peer, "until(lambda: len(slots) == 2); slots[1].pid", "the waiter was not woken")
        assert gate.status().in_use == 1
        # From here on the hub runs, and nobody calls the gate.
        peer.start("until(lambda: False)")
        sleepers.end(sleepers.take(second))
        expect_published(ledger, peer, in_use=0)

    def test_a_line_from_the_keeper_reaches_the_log(self, make_patched, ledger, tmp_path):
        peer, log = make_patched(refresh=0.02), tmp_path / "log"
        peer.run(f"import logging; logging.basicConfig(filename={str(log)!r})")
        peer.hold()
        peer.start(f"until(lambda: {self.fetch_lines})")
        (ledger / "some-junk").touch()
        expect(lambda: "some-junk" in log.read_text(), "the line was not delivered")

    @pytest.mark.parametrize("make_patched", ["pass"], ids=["patched first"], indirect=True)
    def test_four_hundred_waiters_need_few_descriptors(self, make_gate, make_patched):
        crowd = """
            def job():
                with gate.acquire(wait=True):
                    enter()
                    green.sleep(0.001)
                    inside.pop()
            jobs = [green.spawn(job) for _ in range(400)]
            until(lambda: all(job.dead for job in jobs) and peaks)
        """
        assert_serves_a_crowd(make_gate(limit=4), make_patched(limit=4), crowd)


class TestGevent(GreenletCases):
    library = "gevent"
    patch = "import gevent.monkey; gevent.monkey.patch_all()"
    fetch_lines = "False"
