//! One walk down the queue. It merges the gate's own waiters, the rest of its pool, and other pools' waiters for memory.

use std::iter::Peekable;
use std::time::Duration;
use std::vec;

use crate::budget::Charge;
use crate::count::{Member, State};
use crate::format::{Rank, Waiter};
use crate::liveness::Standing;
use crate::request::{Request, RequestId};
use crate::resource::{Contender, Offer, Supply};
use crate::verdict::Conditions;
use crate::view::{Input, View};

/// A person's request that does not queue passes every waiter but those who have waited this long.
const STARVING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Own(RequestId),
    Pool(&'a Member<'a>),
    /// It is published in the ledger of memory.
    OtherPool(&'a Member<'a>),
}

/// A waiter that the walk has gone past.
pub struct Step<'a> {
    pub source: Source<'a>,
    pub standing: Standing,
    /// `None` for a waiter of another pool.
    pub offered: Option<(Request, Offer)>,
}

type OwnRequests<'a> = Box<dyn Iterator<Item = (RequestId, Request)> + 'a>;

pub struct Walk<'a> {
    view: &'a View<'a>,
    pub supply: Supply<'a>,
    own: Peekable<OwnRequests<'a>>,
    others: Peekable<vec::IntoIter<(&'a Waiter, Source<'a>)>>,
    /// The gate's own user-charged waiters that could go, each of which takes one of its places for starting.
    users: u32,
    /// What could change the offer to some waiter so far.
    needs: Option<Input>,
}

impl<'a> Walk<'a> {
    /// The gate's own waiter `without` is left out.
    pub fn new(view: &'a View<'a>, without: Option<RequestId>) -> Self {
        let own = view
            .own_waiters
            .requests(view.bounds, view.now.instant)
            .filter(move |(id, _)| Some(*id) != without);
        let waiters_of = |member: &'a Member<'a>| {
            let is_skipped = member.skipped_until > view.now.instant || member.state == State::Gone;
            member.entry.header.waiters.iter().filter(move |it| !is_skipped && !it.blocked_locally)
        };
        let mut others = Vec::new();
        for member in view.others() {
            others.extend(waiters_of(member).map(|waiter| (waiter, Source::Pool(member))));
        }
        for member in view.memory_others().iter().filter(|_| view.memory.is_some()) {
            let listed = relevant(view, member, waiters_of(member));
            others.extend(listed.map(|waiter| (waiter, Source::OtherPool(member))));
        }
        others.sort_by_key(|(waiter, source)| (waiter.rank(), matches!(source, Source::Pool(_))));
        // Two gates of a pool watch, and each publishes all of that pool's waiters for memory.
        others
            .dedup_by(|next, last| matches!(next.1, Source::OtherPool(_)) && next.0.rank() == last.0.rank());
        let own: OwnRequests<'a> = Box::new(own);
        Self {
            view,
            supply: Supply::new(view),
            own: own.peekable(),
            others: others.into_iter().peekable(),
            users: 0,
            needs: None,
        }
    }

    pub fn needs(&self) -> Option<Input> {
        self.needs
    }

    pub fn own_contender(&self, request: Request) -> Contender<'a> {
        let (real, nesting) = (self.view.conditions, self.view.nesting);
        let conditions = Conditions { user_starting: real.user_starting + self.users, ..real };
        Contender { request, conditions, inside: &nesting.inside, detached: &nesting.detached }
    }

    /// Goes past the waiters before `request`.
    pub fn advance_to(&mut self, request: &Request) {
        let (now, jumps) = (self.view.now.instant, !request.policy.queues && !request.rank.is_automatic);
        while let Some(rank) = self.next_rank().filter(|rank| *rank < request.rank) {
            self.step(|_| !jumps || now.since(rank.since) >= STARVING);
        }
    }

    /// Goes past the next waiter, and sets its share aside if `keeps` says so of its offer.
    pub fn step(&mut self, keeps: impl Fn(Option<&Offer>) -> bool) -> Option<Step<'a>> {
        let rank = self.next_rank()?;
        if let Some((id, request)) = self.own.next_if(|(_, request)| request.rank == rank) {
            let is_stuck = self.view.own_waiters.is_stuck(id);
            return Some(
                self.pass(Source::Own(id), self.own_contender(request), |it| !is_stuck && keeps(it)),
            );
        }
        let (waiter, source) = self.others.next()?;
        Some(match source {
            Source::OtherPool(member) if keeps(None) => {
                let standing = self.supply.set_aside_elsewhere(waiter, &member.entry.header.cgroups);
                Step { source, standing, offered: None }
            }
            Source::Pool(member) => {
                let header = &member.entry.header;
                let (request, conditions) =
                    (Request::of_waiter(waiter, header.items), self.view.conditions_of(header));
                self.pass(
                    source,
                    Contender { request, conditions, inside: &header.inside, detached: &header.detached },
                    keeps,
                )
            }
            _ => Step { source, standing: Standing::Blocked, offered: None },
        })
    }

    fn pass(
        &mut self,
        source: Source<'a>,
        contender: Contender<'_>,
        keeps: impl Fn(Option<&Offer>) -> bool,
    ) -> Step<'a> {
        let offer = self.supply.offer(&contender);
        let standing =
            if keeps(Some(&offer)) { self.supply.set_aside(&contender, &offer) } else { Standing::Blocked };
        let is_user = matches!(source, Source::Own(_)) && contender.request.policy.charge == Charge::User;
        self.users += u32::from(is_user && standing == Standing::Ready);
        self.needs = self.needs.or(offer.needs);
        Step { source, standing, offered: Some((contender.request, offer)) }
    }

    fn next_rank(&mut self) -> Option<Rank> {
        let own = self.own.peek().map(|(_, request)| request.rank);
        own.into_iter().chain(self.others.peek().map(|(waiter, _)| waiter.rank())).min()
    }
}

/// Of the waiters that a gate publishes in the ledger of memory, those that this gate must leave memory for.
fn relevant<'a>(
    view: &'a View<'a>,
    member: &Member<'a>,
    waiters: impl Iterator<Item = &'a Waiter>,
) -> impl Iterator<Item = &'a Waiter> {
    let header = &member.entry.header;
    let has_our_limits = header.waiters.first().and_then(|it| it.memory).map(|it| it.limits())
        == Some(view.bounds.memory.limits());
    // A plain entry publishes no waiters in its pool.
    let is_in_our_pool =
        view.members.first().is_some_and(|own| own.entry.header.pool == header.pool && !own.id.is_plain());
    let most = match (has_our_limits, is_in_our_pool) {
        (true, true) => 0,
        (true, false) => usize::MAX,
        // The rest wait behind the first, perhaps for a limit that is none of ours.
        (false, _) => 1,
    };
    // The list may be a moment old.
    let slots = || view.memory_members.iter().flat_map(|it| it.entry.slots());
    waiters.filter(move |waiter| slots().all(|slot| slot.queued != Some(waiter.since))).take(most)
}
