//! How many jobs memory leaves to a build that runs.

use super::memory::MemorySupply;
use crate::view::{Input, View};

/// For the gate's own build, up to `most`. That is less than it has where more is promised than is there, as after other
/// programs have grown. The error is an input that must be read first.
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
