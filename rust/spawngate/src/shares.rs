//! Moving the share of a build whose slot has been granted. `shares/mod.rs` of the protocol has the rules.

use std::task::Waker;

use spawngate_protocol::{Build, Charge, Fair, Inputs, Rank, RequestOptions, Submission, Tries, fair_share};
use spawngate_system::Host;

use crate::admission::Admission;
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
/// fair. Returns the weight.
pub fn grow<H: Host>(owner: &mut Owner<H>, id: SlotId, (least, most): (u32, u32), cores: Option<u32>) -> u32 {
    let weight = |owner: &Owner<H>| owner.local.slots.table().get(id).map_or(0, |slot| slot.weight);
    let (held, now) = (weight(owner), owner.local.host.now());
    if held == 0 || most <= held || owner.while_open().is_err() {
        return held;
    }
    let options = RequestOptions {
        weight: least.saturating_sub(held),
        max_weight: Some(most - held),
        // So that it stands behind every waiter. It never joins them.
        wait: Some(true),
        build: Some(Build { cores }),
        ..RequestOptions::default()
    };
    let submission =
        Submission { id: u64::MAX, options, made: now.instant, label: None, waker: Waker::noop().clone() };
    let (charge, rank) = (Charge::Interactive, Rank::new(Charge::Interactive, now.instant));
    let attempt = Attempt { submission: &submission, rank, charge, is_elastic: true, adds_to: Some(id) };
    owner.connect();
    let (mut inquiry, publisher) = owner.inquire(now, Inputs::default(), false);
    Admission::new(&mut inquiry, &attempt, &mut Tries::default()).run(publisher);
    weight(owner)
}
