"""Commands in systemd units. The machine is thrown away afterwards, so they use its user's default directories."""

import json
import subprocess
import uuid

HARDENED = {"PrivateTmp": "yes", "ProtectSystem": "strict", "ProtectHome": "yes"}


def systemctl(*words):
    return subprocess.run(["systemctl", *words], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def shown(unit, name):
    return systemctl("show", "--value", "--property", name, unit)


def start(script, **properties):
    """Runs a shell script as a service of the ordinary user. The process that is returned ends with it."""
    properties = {"User": "user", "OOMPolicy": "continue", **properties}
    options = [f"--property={name}={value}" for name, value in properties.items()]
    # systemd would expand a single dollar sign itself.
    command = ["systemd-run", "--quiet", "--pipe", "--collect", *options, "bash", "-c", script.replace("$", "$$")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run(script, code=0, **properties):
    """Returns its output."""
    service = start(script, **properties)
    output = service.communicate()[0]
    assert service.returncode == code, output
    return output


def status(pool, prefix="", **properties):
    return json.loads(run(f"{prefix} spawngate status --json {pool}", **properties))["pools"][0]


def limited_slice(size):
    name = f"limited{uuid.uuid4().hex}.slice"
    systemctl("set-property", "--runtime", name, f"MemoryMax={size}")
    return name


def hold(options, **properties):
    """A service that holds a slot until its input is closed."""
    holder = start(f"spawngate run {options} sh -c 'echo; exec cat' 2>&1", **properties)
    assert holder.stdout.readline() == "\n"
    return holder


def is_refused(options, **properties):
    """And says nothing else."""
    return len(run(f"spawngate run {options} --no-wait true 2>&1", code=75, **properties).splitlines()) == 1
