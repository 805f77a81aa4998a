//! The options of `spawngate run`. The native command parses them, and the Python one completes them in a shell.

/// Each has its name, that of its value if it takes one, and its help.
pub const RUN_OPTIONS: &[(&str, Option<&str>, &str)] = &[
    ("pool", Some("POOL"), "the pool (default: jobs, or builds with\n--jobs auto)"),
    (
        "limit",
        Some("N"),
        "the pool's cap, or cpus, unless a variable or\n`spawngate limit` sets one (default: the cap\nof the pool's running programs, or 256)",
    ),
    (
        "intent",
        Some("INTENT"),
        "why it runs: interactive, user-resume, or for\nautomatic work automatic-restore, automation",
    ),
    ("weight", Some("N"), "how many slots it counts as (default: 1)"),
    (
        "jobs",
        Some("JOBS"),
        "its share: auto for a fair part of the cores,\nMIN..MAX for as many slots as are free, or N.\nBuild tools are told the number, and so is an\nargument {jobs}",
    ),
    (
        "memory",
        Some("SIZE"),
        "its expected peak, as 700M or 1.5G, or auto\nto learn it; it waits until that is free",
    ),
    ("memory-per-job", Some("SIZE"), "with --jobs: no more jobs than fit in memory"),
    (
        "items",
        Some("LIST"),
        "items to hand out, as 0,1 or 9000..9099; the\nprogram finds its own in SPAWNGATE_ITEMS",
    ),
    ("item-env", Some("NAME"), "also put its items in this variable"),
    ("timeout", Some("TIME"), "the longest wait, as 30 or 10m\n(default: for ever)"),
    ("no-wait", None, "without a slot or memory, exit with 75 at once"),
    ("no-defer", None, "automatic work waits through a pause, or while\nthe machine is nearly out of memory"),
    ("quiet", None, "say nothing about a wait"),
    ("label", Some("TEXT"), "shown in status and the log, and the name\nunder which its size is learned"),
    ("follow-group", None, "keep the slot for its whole process group"),
    ("on-ledger-error", Some("HOW"), "local: run it anyway (default); raise: exit 1"),
    ("directory", Some("DIR"), "where the pools' files are, if not in /tmp"),
    ("orca", None, "the pool of Orca's own terminal daemons"),
];
