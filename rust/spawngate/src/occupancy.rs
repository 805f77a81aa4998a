use std::cmp::Reverse;

use spawngate_protocol::{
    Entry, Holding, LargestHolder, Member, Record, Remarks, View, WaitReason, holdings,
};

/// How full the pool was, as a record tells it.
#[derive(Clone, Debug)]
pub struct Occupancy {
    in_use: u32,
    limit: u32,
    holder: Option<LargestHolder>,
}

impl Occupancy {
    /// Its holder is the owner that has the most of what is `awaited`, or else the most slots.
    pub fn of(view: &View<'_>, awaited: Option<WaitReason>) -> Self {
        let is_of_memory = awaited == Some(WaitReason::Memory);
        let held = |Holding { usage, memory, .. }: &Holding<'_>| match awaited {
            Some(WaitReason::Memory) => *memory,
            Some(WaitReason::Live) => usage.automatic.into(),
            Some(WaitReason::Starting) => usage.starting.into(),
            _ => usage.in_use.into(),
        };
        let holdings = holdings(if is_of_memory { &view.memory_members } else { &view.members }, view.scope);
        // A racer's claim, and a slot that borrows memory, are younger than the true holder. So a tie goes to the oldest.
        let largest =
            holdings.iter().filter(|it| held(it) > 0).min_by_key(|it| (Reverse(held(it)), it.oldest));
        let holder = largest.map(|holding| {
            let Member { id, entry, .. } = holding.member;
            let cwd = folder_of_command(entry);
            LargestHolder {
                label: cwd.as_ref().and_then(|_| entry.slots().first()?.label.clone()),
                name: entry.header.name.clone(),
                pid: id.pid(),
                in_use: holding.usage.in_use,
                memory: is_of_memory.then_some(holding.memory),
                cwd,
            }
        });
        Self { in_use: view.conditions.usage.in_use, limit: view.conditions.limit, holder }
    }

    pub fn holder(&self) -> Option<&LargestHolder> {
        self.holder.as_ref()
    }

    pub fn fill_in(self, record: Record) -> Record {
        Record { in_use: self.in_use, limit: self.limit, holder: self.holder, ..record }
    }
}

/// A command that holds a slot has no waiters, so the long remarks of a daemon that has some are not parsed.
fn folder_of_command(entry: &Entry) -> Option<String> {
    let Remarks { cwd, command, .. } = (entry.header.waiting == 0).then(|| Remarks::parse(&entry.remarks))?;
    command.and(cwd)
}
