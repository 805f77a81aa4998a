//! The gates that stand in one line with this one, and waking those behind a place that it gives up.

use spawngate_protocol::{FRONT, Instant, OwnerId, Parked, Place, Process, bell_of, never_parked, scope};
use spawngate_system::{Directory, Host};

use super::state::Owner;

pub struct Neighbour<'a> {
    pub since: Instant,
    stem: &'a str,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Rings(OwnerId),
    Parked(&'a Parked),
    /// It may be asleep too.
    SeemsHung,
    /// It is held, or of an earlier release.
    Silent,
}

/// What a walk along a line found.
#[derive(Default)]
pub struct Nearest {
    /// At most [`FRONT`] that run and ring, the nearest first.
    pub running: Vec<Process>,
    pub dead: Vec<OwnerId>,
}

impl<H: Host> Owner<H> {
    /// The other gates in a line, from its head down.
    pub(super) fn neighbours<'a>(
        &'a self,
        line: u64,
        parked: &'a [Parked],
        now: Instant,
    ) -> Vec<Neighbour<'a>> {
        let mut neighbours = Vec::new();
        for peer in &self.membership.reader.snapshot.peers {
            for place in peer.entry.header.places().into_iter().filter(|place| place.line == line) {
                let kind = match peer.fairness.hung_until(now) {
                    _ if place.is_held || !peer.entry.header.rings => Kind::Silent,
                    Some(_) => Kind::SeemsHung,
                    None => Kind::Rings(peer.id),
                };
                neighbours.push(Neighbour { since: place.since, stem: peer.file.stem(), kind });
            }
        }
        let others = parked.iter().filter(|it| it.line == line && it.stem != self.membership.stem());
        neighbours.extend(others.map(|it| Neighbour {
            since: it.since,
            stem: &it.stem,
            kind: Kind::Parked(it),
        }));
        neighbours.sort_unstable_by_key(|it| it.since);
        neighbours
    }

    /// Goes along `neighbours` until it has met [`FRONT`] that can be relied on, and gives `meet` each that lives.
    /// Only those of this pid namespace can be, since only they can be seen to stop.
    pub(super) fn nearest<'a>(
        &self,
        neighbours: impl Iterator<Item = &'a Neighbour<'a>>,
        meet: impl Fn(&Neighbour<'_>),
    ) -> Nearest {
        let (ours, mut nearest) = (scope(self.host.identity()), Nearest::default());
        for neighbour in neighbours {
            let id = match neighbour.kind {
                Kind::Rings(id) => Some(id),
                Kind::Parked(parked) => OwnerId::of_gate(&parked.stem),
                Kind::SeemsHung => {
                    meet(neighbour);
                    None
                }
                Kind::Silent => None,
            };
            let Some((id, process)) = id.and_then(|id| Some((id, id.process_in(ours)?))) else { continue };
            match (self.host.find(process), &neighbour.kind, self.membership.directory()) {
                (Some(seen), ..) => {
                    meet(neighbour);
                    nearest.running.extend((!seen.stopped).then_some(process));
                }
                (None, Kind::Parked(parked), Some(directory)) => _ = directory.remove(&parked.path()),
                (None, ..) => nearest.dead.push(id),
            }
            if nearest.running.len() == FRONT {
                break;
            }
        }
        nearest
    }

    /// At the end of each call. A claim that is taken back within it has given up no place.
    pub(super) fn ring_for_vacated_places(&mut self) {
        if self.published.places.is_empty() && self.published.header.waiters.is_empty() {
            return;
        }
        let places = self.published.header.places();
        let mut vacated = std::mem::replace(&mut self.published.places, places);
        vacated.retain(|place| !place.is_held && !self.published.places.contains(place));
        if vacated.is_empty() {
            return;
        }
        // Whoever saw the place, and so relies on it, had published before the write that gave it up.
        if !self.published.is_listed_since {
            self.rescan();
        }
        if self.membership.reader.has_listeners {
            let parked = self.membership.list_parked();
            vacated.into_iter().for_each(|place| self.ring_behind(place, &parked));
        }
    }

    fn ring_behind(&self, place: Place, parked: &[Parked]) {
        let Some(directory) = self.membership.directory() else { return };
        let ring = |neighbour: &Neighbour<'_>| directory.notify(&bell_of(neighbour.stem));
        let line = self.neighbours(place.line, parked, self.host.instant());
        self.nearest(line.iter().filter(|it| it.since > place.since), ring);
        line.iter()
            .take(never_parked(self.limit()))
            .filter(|it| matches!(it.kind, Kind::Parked(_)))
            .for_each(ring);
    }
}
