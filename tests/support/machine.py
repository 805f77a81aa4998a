"""What /proc and /sys would say on another machine."""

V2 = ("/", "cgroup fs", "cgroup2 cgroup2 rw,nsdelegate")


class Files:
    """A folder that stands in for /proc and /sys, for a machine in any state."""

    def __init__(self, root):
        self.root = root

    def write(self, texts):
        for name, text in texts.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            # In one step, since the keeper may be reading.
            draft = self.root / "draft"
            draft.write_text(f"{text}\n")
            draft.replace(path)

    def memory(self, available, free=None):
        """In GiB, of 10."""
        sizes = dict.fromkeys(["Buffers", "Shmem", "Active", "Inactive"], 0)
        sizes |= {"MemTotal": 10, "MemFree": free or available, "MemAvailable": available}
        sizes["Cached"] = available - sizes["MemFree"]
        self.write({"proc/meminfo": "\n".join(f"{name}: {int(size * 2**20)} kB" for name, size in sizes.items())})

    def arcstats(self, **rows):
        lines = ["9 1 0x01 123 33456", "name type data", *(f"{name:32}4    {it}" for name, it in rows.items())]
        self.write({"proc/spl/kstat/zfs/arcstats": "\n".join(lines)})

    def cgroups(self, membership, *mounts):
        """Each mount is the cgroup that it shows, its folder, and the rest of its line."""
        point = lambda folder: str(self.root / folder).replace(" ", r"\040")  # noqa: E731
        lines = [f"9 1 0:9 {shown} {point(folder)} rw shared:4 - {rest}" for shown, folder, rest in mounts]
        self.write({"proc/self/cgroup": membership, "proc/self/mountinfo": "\n".join(lines)})


def v2_memory(folder, current, *, cached=0, slab=0, shmem=0, lazily_freed=0, limit=1000, high="max"):
    lists = f"active_file {cached // 2}\ninactive_file {cached // 2 + lazily_freed}"
    stat = f"file {cached + shmem}\nshmem {shmem}\n{lists}"
    files = {"max": limit, "high": high, "current": current, "stat": f"{stat}\nslab_reclaimable {slab}"}
    return {f"cgroup fs/{folder}/memory.{name}": text for name, text in files.items()}
