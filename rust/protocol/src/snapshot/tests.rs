use super::*;
use crate::budget::TOKEN;
use crate::fixtures::{at_ms, attempt_at, weighing};
use crate::{Budget, Header};

fn peer(header: Header) -> Peer<()> {
    let mut peer = Peer::new(OwnerId::of_gate("7-1-1-1").unwrap(), ());
    peer.replace_entry(Some(Entry { header, ..Entry::default() }), || at_ms(10_000).instant);
    peer
}

fn snapshot(peers: impl IntoIterator<Item = Peer<()>>) -> Snapshot<()> {
    let mut snapshot = Snapshot { peers: peers.into_iter().collect(), ..Snapshot::default() };
    snapshot.recount();
    snapshot
}

fn owing(at: u64, owed: u64) -> Header {
    Header { bucket: Some(Checkpoint { at: at_ms(at).instant, owed, plain_until: 0 }), ..Header::default() }
}

#[test]
fn the_totals_are_those_of_every_header() {
    let (now, bucket) = (at_ms(10_000), Bucket::of(&Budget { burst: 9, ..Budget::default() }));
    let holding = |in_use| peer(Header { usage: weighing(in_use), ..Header::default() });
    let mut pool = snapshot([holding(2), holding(3), peer(owing(10_000, 2 * TOKEN))]);
    assert_eq!((pool.usage(), pool.owed(&bucket, None, now)), (weighing(5), 2 * TOKEN));
    assert_eq!(pool.owed(&bucket, owing(10_000, 3 * TOKEN).bucket, now), 3 * TOKEN);
    pool.peers[0].entry.admits = vec![now.unix_ms + 60_000, now.unix_ms, now.unix_ms - 60_000];
    pool.recount();
    assert_eq!((pool.last_plain_admit(now), pool.owed(&bucket, None, now)), (Some(now.unix_ms), 3 * TOKEN));
}

#[test]
fn a_debt_from_the_far_future_is_dropped() {
    assert_eq!([11_000, 11_001].map(|at| peer(owing(at, TOKEN)).takes_something()), [true, false]);
    assert!(peer(Header { usage: weighing(1), ..Header::default() }).takes_something());
    assert!(Peer::new(OwnerId::Plain { pid: 7 }, ()).takes_something());
}

#[test]
fn only_gates_that_are_there_and_have_a_cap_of_their_own_lend_it() {
    let capped = |limit| Header { limit: Some(limit), ..Header::default() };
    let pool = snapshot([
        peer(capped(9)),
        peer(capped(8)),
        peer(Header { borrows_limit: true, ..capped(4) }),
        peer(Header { closed: true, ..capped(3) }),
        Peer { state: State::Gone, ..peer(capped(2)) },
        Peer { state: State::Gone, ..peer(Header { usage: weighing(1), ..capped(1) }) },
        Peer::new(OwnerId::Plain { pid: 7 }, ()),
    ]);
    assert_eq!(pool.lowest_limit(), Some(8));
    let members: Vec<_> = pool.members().map(|member| member.entry.header.limit).collect();
    assert_eq!(members, [9, 8, 4, 1].map(Some));
}

#[test]
fn the_budget_that_is_lent_keeps_to_that_of_every_gate_that_has_its_own() {
    let paced = |live, rate| Header {
        budget: Some(Budget { live, starting: live, rate, burst: live }),
        ..Header::default()
    };
    let others = [Header { borrows_budget: true, ..paced(1, 1.0) }, Header { closed: true, ..paced(1, 1.0) }];
    let pool = snapshot([paced(30, 2.0), paced(20, 5.0)].into_iter().chain(others).map(peer));
    assert_eq!(pool.lowest_budget(), paced(20, 2.0).budget);
}

#[test]
fn a_claim_is_unsettled_while_it_is_young_and_unlike_ours() {
    let claiming = |at, weight, limit| {
        let claim = Some(weighing(weight));
        peer(Header { updated: at_ms(at).instant, claim, limit: Some(limit), ..Header::default() })
    };
    let pool = snapshot([claiming(10, 1, 5), claiming(10, 1, 4), claiming(8, 2, 5), claiming(7, 4, 5)]);
    assert_eq!(pool.unsettled_claims(&attempt_at(at_ms(10)), 5), weighing(1 + 2));
    let mut with_memory = claiming(10, 1, 5);
    with_memory.entry.header.claims_memory = true;
    assert_eq!(snapshot([with_memory]).unsettled_claims(&attempt_at(at_ms(10)), 5), weighing(1));
}
