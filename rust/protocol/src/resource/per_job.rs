//! How many jobs memory leaves to a build that has a size for each.

use super::memory::MemorySupply;
use super::supply::Supply;
use crate::format::Promise;
use crate::request::Build;
use crate::view::{Input, View};

/// Chooses how many jobs, from `least` to `most`, there is memory for. `promise` comes in as the memory of the least, and is
/// raised to that of the chosen number. Also returns the input that could show room for more jobs.
pub(crate) fn fit_share(
    supply: &Supply<'_>,
    build: Build,
    (least, most): (u32, u32),
    promise: &mut Promise,
) -> (u32, Option<Input>) {
    let Some(per_job) = build.per_job else { return (most, None) };
    let (spare, measuring) = supply.spare_bytes();
    let with_memory = per_job.jobs_in(spare.saturating_add(promise.bytes));
    let unpromised = u32::from(per_job.is_optional && !build.grows);
    let wanted = most.saturating_sub(unpromised);
    (promise.bytes, promise.per_job) = (per_job.times(wanted.min(with_memory)), Some(per_job));
    (with_memory.saturating_add(unpromised).clamp(least, most), measuring.filter(|_| with_memory < wanted))
}

/// How many jobs, up to `most`, the gate's own running build has memory for. That can be fewer than it runs now, as after
/// other programs have grown. The error is an input that must be read first.
pub fn memory_allows(view: &View<'_>, most: u32) -> Result<u32, Input> {
    let own = view.members.iter().take(1).flat_map(|it| it.entry.slots());
    let Some((jobs, per_job)) = own.filter_map(|it| Some((it.weight, it.memory.as_ref()?.per_job?))).next()
    else {
        return Ok(most);
    };
    let supply = MemorySupply::new(view, view.memory.ok_or(Input::Limits)?);
    let more =
        supply.surplus(&view.nesting.inside).and_then(|it| it.checked_div_euclid(per_job.bytes.into()));
    let allowed = more.map_or(most, |more| (more + i128::from(jobs)).min(most.into()).max(1) as u32);
    supply.measuring().filter(|_| allowed < most).map_or(Ok(allowed), Err)
}
