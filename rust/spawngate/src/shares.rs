//! Moving the share of a build whose slot has been granted. `shares/mod.rs` of the protocol has the rules.

use std::task::Waker;

use spawngate_protocol::{
    Build, Charge, Fair, Input, Inputs, Mode, Rank, RequestOptions, Submission, Tries, fair_share,
    memory_allows,
};
use spawngate_system::Host;

use crate::admission::{Admission, Admitted};
use crate::inquiry::Attempt;
use crate::owner::Owner;
use crate::slots::SlotId;

/// By a new listing. `None` once the slot has ended.
pub fn fair<H: Host>(owner: &mut Owner<H>, cores: Option<u32>) -> Option<Fair> {
    owner.while_open().ok()?;
    owner.review(|peer| peer.takes_something() || peer.entry.header.waiting > 0);
    fair_share(&owner.local.view(&owner.ledgers, owner.local.host.now(), Inputs::default(), false), cores)
}

/// Makes one attempt to raise the slot's weight to `most`, or as near as is fair and free. Up to `least` it need not be
/// fair. Returns the weight, or an input that must be read first.
pub fn grow<H: Host>(
    owner: &mut Owner<H>,
    id: SlotId,
    (least, most): (u32, u32),
    cores: Option<u32>,
    inputs: Inputs,
) -> Result<u32, Input> {
    let weight = |owner: &Owner<H>| owner.local.slots.table().get(id).map_or(0, |slot| slot.weight);
    let (held, now) = (weight(owner), owner.local.host.now());
    if held == 0 || most <= held || owner.while_open().is_err() {
        return Ok(held);
    }
    let per_job = owner.local.slots.table().get(id).and_then(|slot| slot.memory.as_ref()?.per_job);
    let options = RequestOptions {
        weight: least.saturating_sub(held),
        max_weight: Some(most - held),
        // So that it stands behind every waiter. It never joins them.
        wait: Some(true),
        build: Some(Build { cores, per_job, grows: true }),
        memory: per_job.map(|it| it.needed(least.saturating_sub(held))),
        ..RequestOptions::default()
    };
    let submission = Submission {
        id: u64::MAX,
        options,
        made: now.instant,
        label: None,
        kind: None,
        waker: Waker::noop().clone(),
    };
    let (charge, rank) = (Charge::Interactive, Rank::new(Charge::Interactive, now.instant));
    let attempt = Attempt { submission: &submission, rank, charge, is_elastic: true, adds_to: Some(id) };
    owner.connect();
    let (mut inquiry, publisher) = owner.inquire(now, inputs, false);
    match Admission::new(&mut inquiry, &attempt, &mut Tries::default()).run(publisher) {
        Admitted::Needs(input) => Err(input),
        _ => Ok(weight(owner)),
    }
}

/// How many jobs, up to `most`, memory leaves to the gate's build. The error is an input that must be read first.
pub fn within_memory<H: Host>(owner: &mut Owner<H>, most: u32, inputs: Inputs) -> Result<u32, Input> {
    if owner.while_open().is_err() || owner.local.settings.options.mode == Mode::Observe {
        return Ok(most);
    }
    if !inputs.has(Input::Limits) {
        return Err(Input::Limits);
    }
    let (mut inquiry, _) = owner.inquire(owner.local.host.now(), inputs, false);
    inquiry.list();
    inquiry.probe();
    let allowed = memory_allows(&inquiry.view(), most)?;
    owner.local.build_notes().into_iter().for_each(|notes| notes.lacked_memory |= allowed < most);
    Ok(allowed)
}
