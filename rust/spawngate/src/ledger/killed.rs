//! An owner that was killed could not log its waits or its run, so whoever removes its entry does.

use spawngate_protocol::{Entry, Event, NOTABLE_WAIT, Now, Record, Remarks, ms_rounded_up, record_of_run};

/// `entry` is the last version of an owner that has died, so each length is only what that version shows. A command's
/// helper outlives its program and logs the run itself, unless `has_lost_helper`. The caller fills in the pool's count.
pub fn records_of_killed(
    pid: u32,
    entry: &Entry,
    now: Now,
    has_lost_helper: impl FnOnce() -> bool,
) -> Vec<Record> {
    let (header, Remarks { cwd, command, waiters, .. }) = (&entry.header, Remarks::of(entry));
    let waiters = waiters.into_iter().filter(|it| now.instant.since(it.waiter.since) >= NOTABLE_WAIT);
    let waits = waiters.map(|described| {
        let waited = Some(header.updated.since(described.waiter.since)).filter(|it| *it >= NOTABLE_WAIT);
        let waited_ms = ms_rounded_up(waited.unwrap_or_default());
        Record {
            label: described.label,
            holder: command.as_ref().and_then(|it| it.holder.clone()),
            memory: described.waiter.memory.map(|memory| memory.bytes),
            waited_ms,
            longest_wait_ms: waited_ms,
            ..Record::new(Event::Waited, now.unix_ms_at(header.updated))
        }
    });
    let run = command.as_ref().and_then(|it| record_of_run(it, entry.slots().first()?, header.updated, now));
    let of_owner = |record| Record {
        name: header.name.clone(),
        pid,
        reason: Some("killed".into()),
        cwd: cwd.clone().filter(|_| command.is_some()),
        ..record
    };
    waits.chain(run.filter(|_| has_lost_helper())).map(of_owner).collect()
}
