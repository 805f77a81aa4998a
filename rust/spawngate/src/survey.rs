//! Reading the machine's memory, and what slots use of it. All of it is slow.

use std::io;

use spawngate_protocol::{Child, Limits, Trees, Uses};
use spawngate_system::{Host, Scrutiny};

/// With why a part of them is missing, if one is.
pub fn read_limits(host: &impl Host) -> (Limits, io::Result<()>) {
    let (machine, cgroups) = (host.memory(), host.cgroups());
    let limits = Limits {
        machine: machine.as_ref().ok().copied(),
        cgroups: cgroups.as_deref().unwrap_or_default().into(),
    };
    (limits, machine.and(cgroups).map(drop))
}

pub fn read_uses(host: &impl Host, roots: &[Child], scrutiny: Scrutiny) -> io::Result<Uses> {
    if roots.is_empty() {
        return Ok(Uses::default());
    }
    let trees = Trees::find(&host.process_table()?, roots);
    Ok(trees.uses(&host.footprints(&trees.members, scrutiny)))
}

/// Uses, and limits that agree with them. The protocol's `memory/rule.rs` says how.
pub struct Survey {
    pub limits: Limits,
    pub uses: Uses,
}

impl Survey {
    /// `before` was read just now. Where the uses cannot be read, it has none.
    pub fn take(
        host: &impl Host,
        before: &Limits,
        roots: &[Child],
        scrutiny: Scrutiny,
    ) -> (Self, io::Result<()>) {
        match read_uses(host, roots, scrutiny) {
            Ok(uses) if uses.is_empty() => (Self { limits: before.clone(), uses }, Ok(())),
            Ok(uses) => (Self { limits: read_limits(host).0.no_more_than(before), uses }, Ok(())),
            Err(error) => (Self { limits: before.clone(), uses: Uses::default() }, Err(error)),
        }
    }
}
