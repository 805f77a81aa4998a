//! The name of a ticket, which is the entry of a gate that holds nothing and is far down the queue.
//!
//! Every gate must read every entry in the ledger itself, so a thousand waiters there would cost a million reads. A
//! ticket is kept in a folder of its own, and its name has all that a decision needs. Only a status opens it.

use super::entry::{Entry, Header, Sizing, Waiter, WantedMemory};
use super::items::ItemSummary;
use super::name::{base36, from_base36};
use crate::budget::Charge;
use crate::time::Instant;

const CHARGES: [Charge; 3] = [Charge::Interactive, Charge::User, Charge::Automatic];
const SIZINGS: [Sizing; 3] = [Sizing::Declared, Sizing::Learned, Sizing::New];

/// `None` if the header says something that others need and the name could not hold.
pub fn ticket_name(stem: &str, header: &Header) -> Option<String> {
    let [waiter] = header.waiters[..] else { return None };
    let says_more = !header.usage.is_nothing()
        || header.bucket.is_some()
        || header.observe
        || header.waiting != 1
        || waiter.blocked_locally
        || !(header.inside.is_empty() && header.detached.is_empty());
    if says_more {
        return None;
    }
    let charge = CHARGES.iter().position(|charge| *charge == waiter.charge)? as u64;
    let memory = waiter.memory.unwrap_or_default();
    let fields = [
        waiter.since.0,
        charge,
        waiter.deferrable.into(),
        waiter.stays.into(),
        waiter.weight.into(),
        waiter.more.into(),
        header.limit?.into(),
        memory.bytes,
        memory.domain,
        memory.most.unwrap_or(0),
        SIZINGS.iter().position(|sizing| *sizing == memory.sizing)? as u64,
    ];
    let items = header.items.iter().flat_map(|it| [it.list, it.count.into(), it.repeats.into()]);
    Some(format!("{stem}+{}", fields.into_iter().chain(items).map(base36).collect::<Vec<_>>().join("-")))
}

/// The stem of the gate that a ticket belongs to.
pub fn ticket_owner(name: &[u8]) -> &[u8] {
    name.split(|byte| *byte == b'+').next().unwrap_or_default()
}

/// The entry, as far as the ticket's name gives it.
pub fn parse_ticket(name: &str) -> Option<Entry> {
    let fields = name.split_once('+')?.1.split('-').map(from_base36).collect::<Option<Vec<_>>>()?;
    let [since, charge, deferrable, stays, weight, more, limit, bytes, domain, most, sizing, ref rest @ ..] =
        fields[..]
    else {
        return None;
    };
    let items = match *rest {
        [list, count, repeats, ..] => {
            Some(ItemSummary { list, count: count.try_into().ok()?, repeats: repeats.try_into().ok()? })
        }
        _ => None,
    };
    let sizing = *SIZINGS.get(usize::try_from(sizing).ok()?)?;
    let memory =
        WantedMemory { bytes, sizing, domain, most: Some(most).filter(|most| *most > 0), lacking: false };
    let waiter = Waiter {
        since: Instant(since),
        charge: *CHARGES.get(usize::try_from(charge).ok()?)?,
        weight: weight.try_into().ok()?,
        more: more.try_into().ok()?,
        deferrable: deferrable != 0,
        stays: stays != 0,
        blocked_locally: false,
        is_build: false,
        memory: (bytes > 0).then_some(memory),
    };
    let header = Header {
        limit: Some(limit.try_into().ok()?),
        // The name does not say whether the cap is the gate's own, so no other gate follows it.
        borrows_limit: true,
        items,
        waiting: 1,
        waiters: vec![waiter],
        notifies: true,
        ..Header::default()
    };
    Some(Entry { header, ..Entry::default() })
}
