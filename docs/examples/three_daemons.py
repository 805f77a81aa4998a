"""Three daemons each want to run six jobs at once. They share a cap of four, so the jobs take turns."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from spawngate import Gate

CAP = 4
# Each job marks its own start and end, so the count at the bottom owes nothing to spawngate.
JOB = "import sys, time; log = open(sys.argv[1], 'ab', 0); log.write(b'+'); time.sleep(0.3); log.write(b'-')"


def daemon(name, folder):
    with Gate("demo", limit=CAP, name=name, directory=folder) as gate:
        jobs = []
        for number in range(1, 7):
            jobs.append(gate.popen([sys.executable, "-c", JOB, Path(folder, "log")], wait=True))
            print(f"{name} started job {number}: {gate.status().in_use} of {CAP} slots in use\n", end="", flush=True)
        for job in jobs:
            job.wait()


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPAWNGATE_SAVED_DIR"] = f"{folder}/saved"  # where the log of its waits goes
        daemons = [multiprocessing.Process(target=daemon, args=(name, folder)) for name in ("alpha", "beta", "gamma")]
        for process in daemons:
            process.start()
        for process in daemons:
            process.join()
        marks = Path(folder, "log").read_text()
    peak = max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks)))
    print(f"{marks.count('-')} jobs ran, at most {peak} at once")
    return 0 if peak <= CAP and marks.count("-") == 18 else 1


if __name__ == "__main__":
    sys.exit(main())
