//! The rule on a machine of 1,000 bytes, whose floor is 100. A slot is named by its pid, and the lower is the older.

use proptest::prelude::*;

use super::*;
use crate::fixtures::{at_ms, cases, holding, name, program, running};
use crate::{Entry, Member, Need, OwnerId, Process, Promise, Slot, Usage};

mod limits;
mod measuring;

fn promising(pid: u32, bytes: u64, lenders: &[u32]) -> Slot {
    let promise =
        Promise { bytes, inside: lenders.iter().copied().map(name).collect(), ..Promise::default() };
    Slot { memory: Some(promise.into()), ..program(pid, 1, &[]) }
}

fn untied(since_ms: u64, bytes: u64) -> Slot {
    Slot { program: None, since: at_ms(since_ms).instant, ..promising(0, bytes, &[]) }
}

fn using(uses: &[(u32, u64)]) -> Uses {
    let footprint = |least| Footprint { least, most: u64::MAX, spike: u64::MAX };
    uses.iter().map(|(pid, used)| (Process { pid: *pid, start: 5 }, footprint(*used))).collect()
}

fn machine(available: u64) -> Limits {
    Limits { machine: Some(Memory { available, total: 1000 }), ..Limits::default() }
}

fn asking(bytes: u64) -> Demand<'static> {
    Demand { need: Need { bytes, domain: 0 }, now: at_ms(5000).instant, ..Demand::default() }
}

/// For a reader that holds nothing.
fn room(limits: &Limits, others: &Entry, uses: &[(u32, u64)], demand: Demand<'_>) -> Room {
    let own = Entry::default();
    let promises = Promised::among(&[running(&own), running(others)], 0, &using(uses));
    Room::tightest(limits, &promises, &demand).unwrap()
}

#[test]
fn a_request_fits_to_the_byte_in_what_the_floor_and_the_promises_leave() {
    let slots = [promising(1, 200, &[]), promising(2, 50, &[]), untied(0, 30), program(3, 1, &[])];
    let find = |demand| room(&machine(700), &holding(slots.clone()), &[(1, 80), (2, 90), (3, 400)], demand);
    let Room { floor, promised, used, free, fit, .. } = find(asking(450));
    assert_eq!((floor, promised, used, free, fit), (100, 120 + 30, 170, 450, Fit::Yes));
    assert_eq!(find(asking(451)).fit, Fit::No);
    assert_eq!(find(Demand { floor: Some(0), ..asking(1) }).free, 550);
    assert_eq!(Room::tightest(&Limits::default(), &[], &asking(1)), None);
}

#[test]
fn damaged_promises_leave_no_room_and_do_not_overflow() {
    let entry = holding([promising(1, u64::MAX, &[2]), promising(2, u64::MAX, &[1, 2]), untied(0, u64::MAX)]);
    assert_eq!(room(&machine(1000), &entry, &[], asking(1)).free, 0);
}

#[test]
fn a_slot_of_another_namespace_promises_the_whole_whatever_has_its_pid_here() {
    let entry = holding([promising(1, 200, &[])]);
    let id = OwnerId::Gate { process: Process { pid: 7, start: 5 }, scope: 1 };
    let [found] = Promised::among(&[Member { id, ..running(&entry) }], 0, &using(&[(1, 80)]))[..] else {
        panic!()
    };
    assert_eq!((found.left(), found.root(), found.is_known()), (200, None, true));
    let roots = Promised::roots(&[Member { id, ..running(&entry) }, running(&entry)], 0);
    assert_eq!(roots.iter().map(|root| root.pid).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_process_with_two_slots_counts_for_the_larger() {
    let entry = holding([promising(1, 200, &[]), Slot { since: at_ms(9).instant, ..promising(1, 300, &[]) }]);
    let Room { promised, used, .. } = room(&machine(700), &entry, &[(1, 80)], asking(1));
    assert_eq!((promised, used), (220, 80));
}

#[test]
fn what_is_kept_for_waiters_ahead_is_not_free() {
    let ahead = [70, 30].map(|bytes| Gatherer {
        rank: Default::default(),
        need: Need { bytes, domain: 0 },
        cgroups: &[],
    });
    let Room { kept, free, .. } =
        room(&machine(700), &holding([]), &[], Demand { ahead: &ahead, ..asking(1) });
    assert_eq!((kept, free), (100, 500));
}

#[test]
fn a_lender_counts_for_itself_or_its_borrowers_and_lends_each_byte_once() {
    let promised = |slots| room(&machine(900), &holding(slots), &[], asking(1)).promised;
    assert_eq!(promised([promising(1, 400, &[]), promising(2, 100, &[1]), promising(3, 200, &[1])]), 400);
    assert_eq!(promised([promising(1, 400, &[]), promising(2, 300, &[1]), promising(3, 200, &[1])]), 500);
    assert_eq!(promised([promising(1, 400, &[]), promising(3, 200, &[2, 1]), promising(4, 50, &[2])]), 450);

    let (entry, inside) = (holding([promising(1, 400, &[]), promising(2, 100, &[1])]), [name(2), name(1)]);
    let free = |inside| room(&machine(600), &entry, &[], Demand { inside, ..asking(1) }).free;
    assert_eq!([free(&[]), free(&inside[1..]), free(&inside)], [100, 400, 500]);
}

#[test]
fn a_loan_is_made_where_too_much_is_promised_unless_another_gate_is_deciding() {
    let inside = [name(1)];
    let fit = |other: Slot, uses: &[(u32, u64)], bytes| {
        let entry = holding([promising(1, 400, &[]), other]);
        room(&machine(200), &entry, uses, Demand { inside: &inside, ..asking(bytes) }).fit
    };
    assert_eq!([300, 301].map(|bytes| fit(untied(4000, 50), &[(1, 100)], bytes)), [Fit::Yes, Fit::No]);
    assert_eq!(fit(untied(4001, 50), &[(1, 100)], 300), Fit::NotYet);
    assert_eq!(fit(Slot { since: at_ms(4001).instant, ..promising(2, 50, &[]) }, &[(1, 100)], 300), Fit::Yes);
    assert_eq!(fit(untied(0, 50), &[], 300), Fit::No, "the lender's use is unknown");
}

#[test]
fn a_deadlock_is_when_all_that_could_end_wait_for_their_borrowers() {
    let (inside, other, both) =
        ([name(1)], [name(2)], holding([promising(1, 400, &[]), promising(2, 400, &[])]));
    let demand = Demand { inside: &inside, waited_in: &other, ..asking(700) };
    let fit = |entry, uses: &[(u32, u64)], demand| room(&machine(900), entry, uses, demand).fit;
    assert_eq!(fit(&both, &[(1, 0)], demand), Fit::Deadlocked);
    assert_eq!(fit(&both, &[], demand), Fit::No);
    assert_eq!(fit(&both, &[(1, 0)], Demand { waited_in: &[], ..demand }), Fit::No);
    assert_eq!(fit(&both, &[(1, 0)], Demand { inside: &[], ..demand }), Fit::No);
    let ahead = [Gatherer { rank: Default::default(), need: demand.need, cgroups: &[] }];
    assert_eq!(fit(&both, &[(1, 0)], Demand { ahead: &ahead, ..demand }), Fit::No);

    let alone = holding([promising(1, 400, &[])]);
    let fit =
        |bytes| room(&machine(300), &alone, &[(1, 200)], Demand { inside: &inside, ..asking(bytes) }).fit;
    assert_eq!([700, 701].map(fit), [Fit::No, Fit::Deadlocked]);
}

#[test]
fn only_the_last_slot_of_a_fresh_claim_of_another_gate_is_unsettled() {
    let unsettled = |claim, now_ms, is_own: bool| {
        let (mut entry, empty) = (holding([untied(9, 1), untied(10, 1)]), Entry::default());
        (entry.header.claim, entry.header.updated) = (claim, at_ms(10).instant);
        let members = [running(&empty), running(&entry)];
        let promises = Promised::among(&members[usize::from(is_own)..], 0, &Uses::default());
        promises.iter().map(|it| it.is_unsettled(at_ms(now_ms).instant)).collect::<Vec<_>>()
    };
    let claim = Some(Usage::default());
    assert_eq!(unsettled(claim, 12, false), [false, true]);
    for found in [unsettled(claim, 13, false), unsettled(None, 10, false), unsettled(claim, 10, true)] {
        assert_eq!(found, [false, false]);
    }
}

#[test]
fn lenders_are_the_slots_of_ancestors_and_those_that_name_the_request() {
    let entry = holding([1, 2, 3, 4].map(|pid| promising(pid, 1, &[])));
    let promises = Promised::among(&[running(&entry)], 0, &Uses::default());
    let ancestors = [(1, 5), (2, 6), (4, 5)].map(|(pid, start)| Process { pid, start });
    assert_eq!(lenders(&promises, &ancestors, &[]), [name(4), name(1)]);
    assert_eq!(lenders(&promises, &[], &[name(3)]), [name(3)]);
}

proptest! {
    #![proptest_config(cases(2000))]

    #[test]
    fn whatever_is_admitted_can_all_reach_its_memory_above_the_floor(
        ungated in 0..500u64,
        steps in prop::collection::vec((1..400u64, 0..=100u64, any::<prop::sample::Index>(), any::<bool>()), 1..12),
    ) {
        // Each job's pid, memory and use, and whether that can be measured.
        let mut jobs: Vec<(u32, u64, u64, bool)> = Vec::new();
        for (pid, (bytes, percent, changing, is_measured)) in (1..).zip(steps) {
            if !jobs.is_empty() {
                let job = changing.get_mut(&mut jobs);
                job.2 = job.1 * percent / 100;
            }
            let slots = jobs.iter().map(|job| promising(job.0, job.1, &[])).collect();
            let uses: Vec<_> = jobs.iter().filter(|job| job.3).map(|job| (job.0, job.2)).collect();
            let limits = machine(1000 - ungated - jobs.iter().map(|job| job.2).sum::<u64>());
            let fit = room(&limits, &Entry { slots: Some(slots), ..Entry::default() }, &uses, asking(bytes)).fit;
            let could = ungated + jobs.iter().map(|job| job.1).sum::<u64>() + bytes <= 900;
            prop_assert!(could || fit == Fit::No);
            prop_assert!(!could || fit == Fit::Yes || uses.len() < jobs.len());
            jobs.extend((fit == Fit::Yes).then_some((pid, bytes, 0, is_measured)));
        }
    }
}
