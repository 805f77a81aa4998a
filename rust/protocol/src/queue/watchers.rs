//! Which waiting gates stay awake.
//!
//! Any gate can work out whose turn it is, so few need to. The first two watch the ledger, and wake each gate whose turn
//! has come. All others sleep. A gate that gives up its place wakes the two behind it, so there are always two that watch.
//! Those may put off watching for a few milliseconds, since a gate that releases a slot also wakes whoever's turn it is.
//!
//! A gate can do that work only for those that see what it sees: the same processes, and the same limits on memory. So
//! gates form groups by these, and each group has its own two.

use crate::count::Member;
use crate::format::{Header, Rank, Waiter};

/// One is ready to take over while the other takes its turn, or hangs.
pub const WATCHERS: usize = 2;

/// Where a gate's first waiter stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The limits on memory that it is under, if any of its waiters wants memory.
    group: Option<(u64, Option<u64>)>,
    rank: Rank,
}

impl Place {
    /// `None` if there are no waiters.
    pub fn of(waiters: &[Waiter]) -> Option<Self> {
        let group = waiters.iter().find_map(|waiter| waiter.memory).map(|memory| memory.limits());
        Some(Self { group, rank: waiters.iter().map(Waiter::rank).min()? })
    }

    /// In any group.
    pub fn gates_ahead<'a>(self, others: impl Iterator<Item = Member<'a>>) -> usize {
        others.filter_map(|it| Self::of(&it.entry.header.waiters)).filter(|it| it.rank < self.rank).count()
    }

    pub fn wants_memory(self) -> bool {
        self.group.is_some()
    }

    /// The other gates of its group, in order: those before it, and those behind it. Stems break ties.
    pub fn neighbours<'a>(
        self,
        own_stem: &str,
        others: impl Iterator<Item = Member<'a>>,
        scope: u32,
    ) -> (Vec<Member<'a>>, Vec<Member<'a>>) {
        let rank_of = |header: &Header| {
            Self::of(&header.waiters).filter(|it| header.notifies && it.group == self.group)
        };
        let seen = others.filter(|member| member.id.is_in(scope));
        let mut group: Vec<_> =
            seen.filter_map(|it| Some(((rank_of(&it.entry.header)?.rank, it.stem), it))).collect();
        group.sort_unstable_by_key(|(key, _)| *key);
        let behind = group.split_off(group.partition_point(|(key, _)| *key < (self.rank, own_stem)));
        let members = |ranked: Vec<(_, Member<'a>)>| ranked.into_iter().map(|(_, member)| member).collect();
        (members(group), members(behind))
    }
}
