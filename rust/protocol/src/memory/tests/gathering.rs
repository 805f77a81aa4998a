use super::*;
use crate::fixtures::attempt_at;
use crate::{Ask, Attempt, Charge, State, Waiter};

const PERSON: Charge = Charge::Interactive;
const ROBOT: Charge = Charge::Automatic;

/// It needs as many bytes as its `since_ms`.
fn waiter(since_ms: u64, charge: Charge, domain: u64) -> Waiter {
    let (since, memory) = (at_ms(since_ms).instant, Some(Need { bytes: since_ms, domain }));
    Waiter {
        since,
        charge,
        weight: 1,
        more: 0,
        deferrable: false,
        stays: false,
        blocked_locally: false,
        memory,
    }
}

fn waiting(waiters: &[Waiter]) -> Entry {
    let mut entry = holding([]);
    (entry.header.waiters, entry.header.updated) = (waiters.into(), at_ms(1000).instant);
    entry
}

/// For a request of domain 0 that is made at 1000 and attempted at 1500.
fn ahead(charge: Charge, queues: bool, is_nested: bool, in_pool: &[Waiter], others: &[Waiter]) -> Vec<u64> {
    let usual = attempt_at(at_ms(1500));
    let attempt = Attempt { ask: Ask { charge, queues, ..usual.ask }, since: at_ms(1000).instant, ..usual };
    let entry = waiting(others);
    gatherers(&attempt, 0, is_nested, in_pool, &[running(&entry)]).iter().map(|it| it.need.bytes).collect()
}

#[test]
fn people_go_first_and_then_the_oldest_and_each_counts_once() {
    let others =
        [waiter(1, ROBOT, 0), waiter(600, PERSON, 0), waiter(1000, PERSON, 0), waiter(1100, ROBOT, 0)];
    let in_pool = [others[1], waiter(500, PERSON, 0), waiter(7, PERSON, 9)];
    assert_eq!(ahead(PERSON, true, false, &in_pool, &others), [500, 600]);
    assert_eq!(ahead(ROBOT, true, false, &in_pool, &others), [500, 600, 1000, 1]);
    assert_eq!(ahead(ROBOT, false, false, &in_pool, &others), [500, 600, 1000, 1]);
    assert_eq!(ahead(PERSON, false, false, &in_pool, &others), [500], "it passes those of the last second");
}

#[test]
fn of_another_domain_only_the_first_counts_and_not_for_a_borrower() {
    let others = [waiter(1, PERSON, 8), waiter(2, PERSON, 8), waiter(3, PERSON, 9), waiter(4, PERSON, 0)];
    assert_eq!(ahead(PERSON, true, false, &[], &others), [1, 3, 4]);
    assert_eq!(ahead(PERSON, true, true, &[], &others), [4]);
}

#[test]
fn a_place_lasts_while_its_gate_runs_and_renews_it() {
    let entry = waiting(&[]);
    assert_eq!([2499, 2500].map(|now| running(&entry).holds_its_place(at_ms(now).instant)), [true, false]);
    assert!(!Member { state: State::Stopped, ..running(&entry) }.holds_its_place(at_ms(1000).instant));
}
