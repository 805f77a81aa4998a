//! The record of one `spawngate run`.

use std::time::Duration;

use super::record::{Event, NOT_LEARNED, Record};
use crate::format::{CommandNotes, Slot};
use crate::time::{Instant, Now};

/// A command that ends sooner, its wait included, is not recorded.
pub const NOTABLE_RUN: Duration = Duration::from_secs(5);

/// For a command that held `slot` until `end`, if that was long enough. The caller fills in who it was.
pub fn record_of_run(notes: &CommandNotes, slot: &Slot, end: Instant, now: Now) -> Option<Record> {
    let ms = |span: Duration| span.as_millis() as u64;
    let waited_ms = if notes.awaited.is_some() { ms(slot.since.since(notes.made)) } else { 0 };
    let (held_ms, mut build) = (ms(end.since(slot.since)), notes.build);
    build.iter_mut().for_each(|build| build.note_share(slot, end));
    let mean_share =
        build.map(|it| if held_ms == 0 { it.largest.into() } else { it.job_ms as f64 / held_ms as f64 });
    let held_back = build.zip(mean_share).filter(|(it, mean)| mean.round() < it.wanted.into());
    let detail = held_back.map(|(build, _)| {
        let why = if build.lacked_memory { ", but memory was short" } else { "" };
        format!("it could have used {}{why}", build.wanted).into()
    });
    (end.since(notes.made) >= NOTABLE_RUN).then(|| Record {
        last_unix_ms: now.unix_ms,
        reason: notes.awaited.clone().map(Into::into),
        label: slot.label.clone(),
        holder: notes.holder.clone(),
        waited_ms,
        longest_wait_ms: waited_ms,
        held_ms: Some(held_ms),
        detail: detail.or(slot.has_unlearned_size().then_some(NOT_LEARNED.into())),
        share: Some(build.map_or(slot.weight, |it| it.largest)),
        mean_share: mean_share.map(|mean| (mean * 10.0).round() / 10.0),
        // A promise for each job moves with the share, so no one figure stands for it.
        memory: slot.memory.as_ref().filter(|it| it.per_job.is_none()).map(|it| it.granted()),
        memory_peak: slot.memory.as_ref().and_then(|it| it.peak),
        ..Record::new(Event::Ran, now.unix_ms_at(notes.made))
    })
}
