use super::*;
use crate::budget::TOKEN;
use crate::fixtures::{at_ms, holding, list, person, program, waiting, weighing};
use crate::{Checkpoint, Header, Slot, Standing};

fn peer(header: Header) -> Peer<()> {
    let mut peer = Peer::new(Names::parse(b"7-1-1-1", false).unwrap(), ());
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
    let (now, budget) = (at_ms(10_000), Budget { burst: 9, ..Budget::default() });
    let holding = |in_use| peer(Header { usage: weighing(in_use), ..Header::default() });
    let mut pool = snapshot([holding(2), holding(3), peer(owing(10_000, 2 * TOKEN))]);
    assert_eq!((pool.usage(), pool.debts().owed(&budget, None, now)), (weighing(5), 2 * TOKEN));
    assert_eq!(pool.debts().owed(&budget, owing(10_000, 3 * TOKEN).bucket, now), 3 * TOKEN);
    pool.peers[0].entry.admits = vec![now.unix_ms + 60_000, now.unix_ms, now.unix_ms - 60_000];
    pool.recount();
    assert_eq!(
        (pool.debts().last_plain_admit(now), pool.debts().owed(&budget, None, now)),
        (Some(now.unix_ms), 3 * TOKEN)
    );
}

#[test]
fn a_debt_from_the_far_future_is_dropped() {
    assert_eq!([11_000, 11_001].map(|at| peer(owing(at, TOKEN)).takes_something()), [true, false]);
    assert!(peer(Header { usage: weighing(1), ..Header::default() }).takes_something());
    assert!(Peer::new(Names::for_plain(7), ()).takes_something());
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
        Peer::new(Names::for_plain(7), ()),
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
fn a_commands_cap_holds_for_as_long_as_its_slot_does() {
    let ended = |in_use| {
        let header =
            Header { limit: Some(1), borrows_budget: true, usage: weighing(in_use), ..Header::default() };
        Peer { state: State::Gone, ..peer(header) }
    };
    assert_eq!([1, 0].map(|in_use| ended(in_use).own_limit()), [Some(1), None]);
}

#[test]
fn it_knows_whether_anyone_waits_and_whether_a_slot_is_counted_twice() {
    let find = |entry| {
        let pool = snapshot([Peer { entry, ..peer(Header::default()) }]);
        (pool.anyone_waits(), pool.has_overlap())
    };
    assert_eq!(find(holding([program(1, 1, &[])])), (false, false));
    assert_eq!(find(waiting(&[person(1)], &[])), (true, false));
    assert_eq!(find(holding([program(2, 1, &[1])])), (false, true));
    assert_eq!(find(holding([Slot { adopted: true, ..program(1, 1, &[]) }])), (false, true));
}

fn written_at(ms: u64) -> Header {
    Header { version: 1, updated: at_ms(ms).instant, ..waiting(&[person(1)], &[]).header }
}

fn hung(header: Header) -> Peer<()> {
    let mut peer = peer(header);
    peer.liveness.note_standing(Standing::Ready, at_ms(0).instant);
    peer.liveness.skip_if_absent(State::Running, at_ms(1000).instant);
    peer
}

#[test]
fn a_hung_gate_is_skipped_until_it_writes() {
    let is_skipped_after = |before: Header, after: Header| {
        let mut peer = hung(before);
        peer.replace_entry(Some(Entry { header: after, ..Entry::default() }), || Instant(0));
        peer.liveness.skipped_until() > Instant(0)
    };
    assert!(
        is_skipped_after(written_at(1), written_at(1)) && !is_skipped_after(written_at(1), written_at(2))
    );
    assert!(is_skipped_after(Header { version: 0, ..written_at(0) }, written_at(2)), "a ticket was opened");
}

#[test]
fn a_gate_that_skips_a_hung_one_tells_the_others() {
    let passes = snapshot([hung(written_at(1)), peer(written_at(2))]).passes(at_ms(1000).instant);
    assert_eq!(passes, [Pass { updated: at_ms(1).instant, until: at_ms(11_000).instant }]);
    let told = snapshot([written_at(2), written_at(1), Header { passes, ..written_at(1000) }].map(peer));
    assert_eq!(told.members().map(|it| it.skipped_until.0 / 1_000_000).collect::<Vec<_>>(), [0, 11_000, 0]);
    assert_eq!(snapshot([hung(Header::default())]).passes(at_ms(1000).instant), []);
}

#[test]
fn the_times_until_which_peers_recover_are_kept() {
    let pool =
        snapshot([Some(Instant(5)), None].map(|recovering| peer(Header { recovering, ..Header::default() })));
    assert_eq!(pool.recoveries(), [Instant(5)]);
}

#[test]
fn the_number_of_a_gates_items_is_no_cap_that_was_set() {
    let listing = |limit, letters| {
        peer(Header { limit: Some(limit), items: Some(list(letters).summary), ..Header::default() })
    };
    let pool = snapshot([listing(2, "ab"), listing(3, "abcd")]);
    assert_eq!(
        (pool.lowest_limit(), pool.lowest_set_limit(), pool.fewest_items()),
        (Some(2), Some(3), Some(2))
    );
}
