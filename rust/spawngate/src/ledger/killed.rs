//! Requests whose owner was killed while they waited. It could not log them, so whoever removes its entry does.

use spawngate_protocol::{Entry, Event, Instant, NOTABLE_WAIT, Now, Record, Remarks};

/// `entry` is the last version of an owner that has died. The death lies between that version and `now`, so each record
/// has those two times. The caller fills in the pool's count.
pub fn records_of_waiters(pid: u32, entry: &Entry, now: Now) -> Vec<Record> {
    let header = &entry.header;
    let ms_since = |earlier: Instant| now.instant.since(earlier).as_millis() as i64;
    let waiters = Remarks::waiters_of(entry)
        .into_iter()
        .filter(|it| now.instant.since(it.waiter.since) >= NOTABLE_WAIT);
    let records = waiters.map(|described| Record {
        name: header.name.clone(),
        pid,
        label: described.label,
        reason: Some("killed".into()),
        memory: described.waiter.memory.map(|memory| memory.bytes),
        last_unix_ms: now.unix_ms,
        ..Record::new(Event::Waited, now.unix_ms.saturating_sub(ms_since(header.updated)))
    });
    records.collect()
}
