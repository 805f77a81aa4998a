"""Root, other users and loose modes, at the default directory of a private /tmp."""

import os
from pathlib import Path

import pytest
from support.waiting import eventually

from .checks import assert_cannot_join, assert_is_cut_off, assert_is_well, files_in
from .sandbox import STRANGER, USER

BASE = f"/tmp/.spawngate-{USER}"
POOL = f"{BASE}/terminals"
HOME = "/tmp/home"
DROP_PRIVILEGES = f"os.setgroups([]); os.setgid({USER}); os.setuid({USER})"


def own(*folders):
    return f"install -d -m 700 -o {USER} {' '.join(folders)}"


# How it is planted, what is planted, and what the refusal says.
PLANTED = {
    "a stranger's base": (f"install -d -m 777 -o {STRANGER} {BASE}", BASE, f"belongs to uid {STRANGER}"),
    "root's closed base": (f"install -d -m 700 {BASE}", BASE, "belongs to uid 0"),
    "a stranger's pool": (f"{own(BASE)}; install -d -m 777 -o {STRANGER} {POOL}", POOL, f"belongs to uid {STRANGER}"),
    "a symlink as base": (f"{own('/tmp/bait')}; ln -s /tmp/bait {BASE}", BASE, "symlink"),
    "a symlink as pool": (f"{own(BASE, '/tmp/bait')}; ln -s /tmp/bait {POOL}", POOL, "symlink"),
    "a dangling symlink": (f"ln -s /tmp/bait {BASE}", BASE, "symlink"),
    "a readable base": (f"{own(BASE)}; chmod 755 {BASE}", BASE, "open to others"),
    "a group's pool": (f"{own(BASE, POOL)}; chmod 770 {POOL}", POOL, "open to others"),
    "a FIFO as base": (f"mkfifo {BASE}; chown {USER} {BASE}", BASE, "Not a directory"),
}


def tree(sandbox):
    """Every name in the sandbox's /tmp, with its owner and mode. A checkout there is another file system."""
    found, device = {}, sandbox.path("/tmp").stat().st_dev
    for folder, folders, names in os.walk(sandbox.path("/tmp")):
        # The user's own log, which tells of the trouble.
        folders[:] = [name for name in folders if Path(folder, name) != sandbox.path("/tmp/saved")]
        stats = {name: os.lstat(f"{folder}/{name}") for name in folders + names}
        folders[:] = [name for name in folders if stats[name].st_dev == device]
        found |= {f"{folder}/{name}": (stat.st_uid, stat.st_mode) for name, stat in stats.items()}
    return found


@pytest.mark.parametrize(("plant", "planted", "cause"), PLANTED.values(), ids=PLANTED)
def test_what_is_planted_is_refused_visibly_and_never_used(sandbox, make_daemon, plant, planted, cause):
    sandbox.sh(plant)
    before = tree(sandbox)
    for mode in ("raise", "local"):
        daemon = make_daemon(prefix=sandbox.as_user, with_gate=False, on_ledger_error=mode)
        assert_cannot_join(daemon, mode, cause)
        assert planted in daemon.run("warned[0]")
    daemon.hold(3)
    assert tree(sandbox) == before

    sandbox.sh(f"rm -r {planted}")
    other = make_daemon(prefix=sandbox.as_user)
    eventually(lambda: other.run("free()") == 1)
    assert_is_well(daemon)


@pytest.mark.parametrize(
    ("spoil", "mend", "cause"),
    [
        (f"chmod 777 {POOL}", f"chmod 700 {POOL}", "open to others"),
        (f"chown {STRANGER} {POOL}", f"chown {USER} {POOL}", f"belongs to uid {STRANGER}"),
        (f"mv {POOL} /tmp/bait; ln -s /tmp/bait {POOL}", f"rm {POOL}", "symlink"),
    ],
    ids=["opened", "given away", "swapped for a symlink"],
)
def test_a_pool_that_is_spoilt_in_use_is_left_until_mended(sandbox, make_daemon, on_ledger_error, spoil, mend, cause):
    daemon = make_daemon(prefix=sandbox.as_user, on_ledger_error=on_ledger_error)
    daemon.hold(3)
    # Its keeper would otherwise make the pool again between two of the steps.
    sandbox.sh(f"kill -STOP {daemon.pid}; {spoil}; kill -CONT {daemon.pid}")
    daemon.run("slots.pop().release()")
    assert_is_cut_off(daemon, on_ledger_error, cause, holding=2)
    sandbox.sh(mend)
    other = make_daemon(prefix=sandbox.as_user)
    eventually(lambda: other.run("free()") == 2)
    assert_is_well(daemon)


def test_root_with_a_users_environment_has_its_own_count(sandbox, make_daemon):
    sandbox.sh(own(HOME))
    env = {"HOME": HOME, "TMPDIR": HOME, "XDG_RUNTIME_DIR": HOME, "USER": "user", "SUDO_UID": str(USER)}
    root = make_daemon(prefix=sandbox.as_root, env=env)
    root.hold(4)
    user = make_daemon(prefix=sandbox.as_user, env=env)
    assert user.run("free(), warned") == [4, []]
    assert os.listdir(sandbox.path(HOME)) == []


@pytest.mark.parametrize("existing", [HOME, f"{HOME}/a/ledger", f"{HOME}/a/ledger/terminals"])
def test_root_makes_nothing_in_a_directory_that_the_user_named(sandbox, make_daemon, existing):
    sandbox.sh(f"mkdir -p {existing}; chmod -R 700 {HOME}; chown -R {USER} {HOME}")
    env, before = {"SPAWNGATE_DIR": f"{HOME}/a/ledger", "SPAWNGATE_SAVED_DIR": f"{HOME}/saved"}, tree(sandbox)
    for mode in ("raise", "local"):
        root = make_daemon(prefix=sandbox.as_root, env=env, with_gate=False, on_ledger_error=mode)
        assert_cannot_join(root, mode, f"belongs to uid {USER}")
    assert tree(sandbox) == before
    assert make_daemon(prefix=sandbox.as_user, env=env).run("free(), gate.status().shared") == [4, True]


@pytest.mark.parametrize("umask", [0o000, 0o777])
def test_any_umask_gives_a_private_ledger_that_others_can_read(sandbox, make_daemon, umask):
    daemon = make_daemon(prefix=sandbox.as_user, before=f"os.umask({umask})")
    daemon.hold(3)
    assert not [path for path, (_, mode) in tree(sandbox).items() if BASE in path and mode & 0o077]
    assert make_daemon(prefix=sandbox.as_user).run("free(), warned") == [1, []]


def test_a_daemon_that_drops_its_privileges_moves_to_its_users_pool(sandbox, make_daemon, on_ledger_error):
    daemon = make_daemon(prefix=sandbox.as_root, on_ledger_error=on_ledger_error)
    daemon.hold(1)
    daemon.run(DROP_PRIVILEGES)
    daemon.hold(2)
    assert make_daemon(prefix=sandbox.as_user).run("free()") == 1
    assert daemon.run("warned") == []
    daemon.exit()
    # It could no longer remove what it had written as root.
    make_daemon(prefix=sandbox.as_root).exit()
    assert files_in(sandbox.path("/tmp/.spawngate-0")) == []


def test_a_worker_that_drops_its_privileges_after_a_fork_joins_its_users_pool(sandbox, make_daemon):
    make_daemon(prefix=sandbox.as_user).hold(3)
    master = make_daemon(prefix=sandbox.as_root)
    master.hold(2)
    master.run(f"if (worker := os.fork()) == 0: {DROP_PRIVILEGES}; os._exit(free())")
    assert master.run("os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]), free()") == [1, 2]


def test_a_daemon_that_drops_its_privileges_in_a_named_directory_says_so(sandbox, make_daemon, on_ledger_error):
    daemon = make_daemon(prefix=sandbox.as_root, directory="/tmp/named", on_ledger_error=on_ledger_error)
    daemon.hold(2)
    daemon.run(f"{DROP_PRIVILEGES}; slots.pop().release()")
    assert_is_cut_off(daemon, on_ledger_error, "/tmp/named", holding=1)
    daemon.exit()
