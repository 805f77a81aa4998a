use std::cmp::Reverse;

use spawngate_protocol::{Entry, LargestHolder, Member, Record, Remarks, View, WaitReason};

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
        let held = |Member { entry, .. }: &Member<'_>| match awaited {
            Some(WaitReason::Memory) => entry
                .slots()
                .iter()
                .filter_map(|slot| slot.memory.as_ref())
                .fold(0, |sum, it| it.bytes.saturating_add(sum)),
            Some(WaitReason::Live) => entry.header.usage.automatic.into(),
            Some(WaitReason::Starting) => entry.header.usage.starting.into(),
            _ => entry.header.usage.in_use.into(),
        };
        let holders =
            if is_of_memory { &view.memory_members } else { &view.members }.iter().filter(|it| held(it) > 0);
        // A borrower and a racer's claim are younger than the true holder, so a tie goes to the oldest.
        let holder = holders.min_by_key(|it| (Reverse(held(it)), it.entry.header.oldest)).map(|member| {
            let cwd = folder_of_command(member.entry);
            LargestHolder {
                label: cwd.as_ref().and_then(|_| member.entry.slots().first()?.label.clone()),
                name: member.entry.header.name.clone(),
                pid: member.id.pid(),
                in_use: member.entry.header.usage.in_use,
                memory: is_of_memory.then(|| held(member)),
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
