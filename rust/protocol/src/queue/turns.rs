//! Whose turn it is, for the whole queue at once. A gate that has waiters acts on this whenever something has changed.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::walk::{Source, Step, Walk};
use crate::format::Waiter;
use crate::liveness::Standing;
use crate::own_waiters::as_many_as_fit;
use crate::request::RequestId;
use crate::verdict::{Verdict, WaitReason};
use crate::view::{Input, View};

/// One of the gate's own waiters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub id: RequestId,
    pub verdict: Verdict,
    pub lacks_memory: bool,
}

#[derive(Debug, Default)]
pub struct Turns {
    /// While this is set, the rest is not to be acted on.
    pub needs: Option<Input>,
    pub own: Vec<Turn>,
    /// The stems of the other gates that have a waiter which would no longer be told to wait, in order.
    pub due: Vec<String>,
    /// The gates whose waiters have something set aside, by their stems: in the pool, and in the ledger of memory.
    pub in_the_way: [FxHashMap<String, Standing>; 2],
    /// Whether some waiter would go but for those before it.
    pub is_anyone_behind: bool,
    /// The pool's waiters that other pools must leave memory for.
    pub queued_for_memory: Vec<Waiter>,
    /// Memory comes free with no event, so it must be polled for.
    pub is_memory_short: bool,
    pub next_token: Option<Duration>,
}

pub fn turns(view: &View<'_>) -> Turns {
    let (mut walk, mut turns) = (Walk::new(view, None), Turns::default());
    let mut wants_limits = false;
    while let Some(Step { source, standing, offered }) = walk.step(|_| true) {
        if let (Source::Pool(member) | Source::OtherPool(member), true) =
            (source, standing != Standing::Blocked)
        {
            let ledger = usize::from(matches!(source, Source::OtherPool(_)));
            let highest = turns.in_the_way[ledger].entry(member.stem.into()).or_default();
            *highest = standing.max(*highest);
        }
        let Some((request, offer)) = offered else { continue };
        let (verdict, lacks_memory) = (offer.verdict, offer.lacks_memory);
        let is_guess = view.memory.is_none() && request.needed_memory().is_some();
        match (source, verdict) {
            (Source::Own(id), _) => {
                turns.own.push(Turn { id, verdict, lacks_memory });
                wants_limits |= is_guess;
            }
            (Source::Pool(member), Verdict::Go { .. } | Verdict::Refuse(_)) if !is_guess => {
                turns.due.push(member.stem.into())
            }
            _ => {}
        }
        if let Verdict::Wait(WaitReason::Token(wait)) = verdict {
            turns.next_token = Some(turns.next_token.map_or(wait, |sooner| sooner.min(wait)));
        }
        let is_stuck = matches!(source, Source::Own(id) if view.own_waiters.is_stuck(id));
        if let memory @ Some(_) = request.memory().and_then(|it| offer.queued(it)).filter(|_| !is_stuck) {
            turns.queued_for_memory.push(Waiter { memory, ..request.as_waiter() });
        }
        wants_limits |= offer.is_behind && walk.supply.has_guessed();
        turns.is_anyone_behind |= offer.is_behind;
        turns.is_memory_short |= lacks_memory;
    }
    turns.queued_for_memory = as_many_as_fit(turns.queued_for_memory.into_iter());
    turns.needs = wants_limits.then_some(Input::Limits).or(walk.needs());
    turns
}
