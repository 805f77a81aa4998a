//! How a gate with waiters hears that its turn may have come. `queue/places.rs` of the protocol has the rule.
//!
//! A gate that dozes relies on the one before it in its line. That one rings when it leaves, is watched in case it
//! dies, and is checked now and then in case it has been stopped.

use std::time::Duration;

use spawngate_protocol::{FRONT, Instant, OwnerId, Parked, Place, Post, Process, never_parked, scope};
use spawngate_system::Host;

use super::schedule::{Doze, LOOK};
use super::state::Owner;
use crate::ledger::OwnFiles;

const CHECK: Duration = Duration::from_millis(1500);
/// With more ahead than this, checks are rarer in proportion. So they cost little however long the queue is.
const CHECKED_IN_TIME: usize = 48;
/// For what no check shows, such as a frozen cgroup.
const LOOK_FOR_EACH_AHEAD: Duration = Duration::from_secs(2);

/// What a gate found when it chose its post.
pub struct Stand {
    pub post: Post,
    /// It has just begun to listen, and may have missed what happened since its scan.
    pub is_new: bool,
}

impl<H: Host> Owner<H> {
    /// After a scan.
    pub(super) fn take_post(&mut self, now: Instant) -> Stand {
        let (mut post, behind) = self.choose_post(now);
        let mut is_new = false;
        if let (Post::Doze(ahead), None) = (post, &self.schedule.bell) {
            let listen = |own: &mut OwnFiles<_>, directory: &_| {
                own.hang_bell(directory, |name| self.host.watch_fifo(directory, name))
            };
            self.schedule.bell = self.membership.with_own_files(listen).flatten();
            is_new = self.schedule.bell.is_some();
            post = if is_new { post } else { Post::of(ahead, false) };
        }
        // A gate that cannot write removes its draft at each try, which would wake it again without end.
        if post != Post::Watch || self.membership.fault().is_some() {
            self.schedule.directory_watch = None;
        } else if let (None, Some(directory)) = (&self.schedule.directory_watch, self.membership.directory())
        {
            self.schedule.directory_watch = self.host.watch_directory(directory);
            is_new |= self.schedule.directory_watch.is_some();
        }
        self.schedule.doze = match (post, behind) {
            (Post::Doze(ahead), Some(behind)) => Some(self.doze_behind(behind, ahead, now)),
            _ => None,
        };
        Stand { post, is_new }
    }

    /// The longest that it may go without a look, if nobody could go now.
    pub(super) fn patience(&self, post: Post, now: Instant) -> Duration {
        match post {
            Post::Watch => LOOK,
            Post::Poll(every) => every.min(LOOK),
            Post::Doze(ahead) => {
                let waited = self.queue.first_since().map_or(LOOK, |since| now.since(since));
                let usual = LOOK_FOR_EACH_AHEAD.saturating_mul(ahead as u32);
                if self.may_find_a_lender() { usual.min((3 * waited).max(LOOK)) } else { usual }
            }
        }
    }

    /// Whether all is as it was when the gate began to doze.
    pub(super) fn may_doze_on(&mut self, now: Instant) -> bool {
        let Some(doze) = self.schedule.doze.as_mut().filter(|doze| now >= doze.check) else { return true };
        doze.check = now + doze.every;
        let runs = self.host.find(doze.behind).is_some_and(|seen| !seen.stopped);
        // A command hangs its bell before it has an entry, when another pid namespace can take it for abandoned.
        if self.settings.options.is_command
            && self.membership.with_own_files(|own, directory| own.has_lost_bell(directory)) == Some(true)
        {
            self.remove_bell();
            return false;
        }
        if self.membership.parked().is_none() {
            self.refresh_pressure_for_waiters(now);
        }
        let is_recharged = self.queue.recharge(|request| request.charge(&self.pacing.allowances, now));
        if is_recharged {
            self.publish(None);
        }
        runs && !is_recharged && self.membership.check_attached()
    }

    /// From outside, into the ledger or straight to the parked. The keeper's first look finds what it has missed.
    pub(super) fn enter_queue(&mut self) {
        let post = self.take_post(self.host.instant()).post;
        self.park_or_return(post);
        self.come_in();
    }

    /// Whether a command that runs is still parked ahead of this one. No verdict counts such a waiter.
    pub(super) fn is_back_too_soon(&self) -> bool {
        let is_command = self.settings.options.is_command;
        is_command
            && self.published.places.first().is_some_and(|place| {
                let mut parked = self.membership.list_parked();
                parked.retain(|it| it.line == place.line && it.since < place.since);
                parked
                    .iter()
                    .filter_map(|it| OwnerId::of_gate(&it.stem)?.process_in(scope(self.host.identity())))
                    .any(|process| self.host.find(process).is_some_and(|seen| !seen.stopped))
            })
    }

    /// Moves a command's entry out of the ledger, or back, as its post calls for.
    pub(super) fn park_or_return(&mut self, post: Post) {
        // A helper outside a sandbox must be able to see it, to name it.
        let is_far =
            self.settings.options.is_command && post.may_park(self.limit()) && !self.has_foreign_holder();
        match (is_far, self.membership.parked().is_some(), self.published.header.places().first()) {
            (true, false, Some(&Place { line, since, .. })) => {
                let (parked, bytes) =
                    (Parked { line, since, stem: self.membership.stem().into() }, &self.published.bytes);
                self.membership.with_own_files(|own, directory| own.park(directory, bytes, parked));
            }
            (false, true, _) => self.publish(None),
            _ => {}
        }
    }

    pub(super) fn remove_bell(&mut self) {
        if self.schedule.bell.take().is_some() {
            self.membership.with_own_files(|own, directory| own.remove_bell(directory));
        }
    }

    /// With the process that it would doze behind.
    fn choose_post(&mut self, now: Instant) -> (Post, Option<Process>) {
        // A plain entry publishes no waiters, so nobody would ring for them.
        let is_seen = self.membership.trouble().is_none() && !self.settings.options.orca;
        let (parked, mut dead) = (self.parked_that_matter(), Vec::new());
        let posts = self.published.header.places().into_iter().map(|place| {
            let line = self.neighbours(place.line, &parked, now);
            let ahead = &line[..line.partition_point(|it| it.since < place.since)];
            if place.is_held {
                return (Post::of_held(ahead.len(), LOOK), None);
            }
            if ahead.len() < FRONT || !is_seen {
                return (Post::of(ahead.len(), false), None);
            }
            let mut nearest = self.nearest(ahead.iter().rev(), |_| ());
            let count = ahead.len() - nearest.dead.len();
            dead.append(&mut nearest.dead);
            (Post::of(count, nearest.running.len() == FRONT), nearest.running.first().copied())
        });
        let chosen = posts.min_by_key(|(post, _)| *post).unwrap_or((Post::Watch, None));
        if !dead.is_empty() {
            self.probe(|peer| dead.contains(&peer.id));
        }
        chosen
    }

    /// Those near the head have none ahead of them, and need not list the rest.
    fn parked_that_matter(&mut self) -> Vec<Parked> {
        let is_behind_all = |own: &_| {
            self.membership.reader.snapshot.waiters_before(own) as usize >= never_parked(self.limit())
        };
        let may_be_far = self.membership.is_outside
            || (self.settings.options.is_command
                && self.published.header.waiters.first().is_some_and(is_behind_all));
        let Some(own) = self.membership.parked() else {
            return if may_be_far { self.membership.list_parked() } else { Vec::new() };
        };
        let parked = self.membership.list_parked();
        if !parked.contains(own) {
            // Something has removed its files.
            self.remove_bell();
            self.publish(None);
        }
        parked
    }

    fn doze_behind(&mut self, behind: Process, ahead: usize, now: Instant) -> Doze<H::Watch> {
        let kept = self.schedule.doze.take().filter(|doze| doze.behind == behind).and_then(|doze| doze.watch);
        let watch = kept.or_else(|| self.host.watch_process(behind.pid));
        let every = CHECK.mul_f32((ahead as f32 / CHECKED_IN_TIME as f32).max(1.0));
        Doze { behind, check: now + if watch.is_some() { every } else { LOOK }, watch, every }
    }

    /// A slot around a command is seen only once it is tied, or from a sandbox once its helper has named the command.
    fn may_find_a_lender(&self) -> bool {
        let Some(ancestors) = self.nesting.ancestors.as_ref().filter(|_| self.nesting.inside.is_empty())
        else {
            return false;
        };
        let ours = scope(self.host.identity());
        let may_tie = self.membership.reader.snapshot.peers.iter().any(|peer| {
            peer.id.process_in(ours).is_some_and(|it| ancestors.contains(&it))
                && peer.entry.slots().iter().any(|slot| slot.tied().is_none())
        });
        may_tie || self.has_foreign_holder()
    }

    fn has_foreign_holder(&self) -> bool {
        let (ours, peers) = (scope(self.host.identity()), &self.membership.reader.snapshot.peers);
        peers.iter().any(|peer| !peer.id.is_in(ours) && peer.entry.header.usage.in_use > 0)
    }
}
