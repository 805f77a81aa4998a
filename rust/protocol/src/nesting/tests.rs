use super::*;
use crate::fixtures::{changed, holding, name, names, program, running};
use crate::{Entry, OwnerId};

const OWN: Process = Process { pid: 50, start: 5 };

fn requester(named: &[SlotName]) -> Requester<'_> {
    Requester { process: OWN, scope: 0, stem: "own", named }
}

fn lineage(pids: &[u32], groups: &[u32]) -> Lineage {
    let processes = |pids: &[u32]| pids.iter().map(|pid| Process { pid: *pid, start: 5 }).collect();
    Lineage { ancestors: processes(pids), groups: processes(groups) }
}

fn programs() -> Entry {
    holding([1, 2, 3].map(|pid| program(pid, 1, &[])))
}

fn of(pid: u32, scope: u32, entry: &Entry) -> Member<'_> {
    Member { id: OwnerId::Gate { process: Process { pid, start: 5 }, scope }, ..running(entry) }
}

fn find(member: Member<'_>, lineage: &Lineage, named: &[u32]) -> Nesting {
    Nesting::find(&requester(&names(named)), lineage, &[member], &Nesting::default())
}

fn nesting(inside: &[u32], detached: &[u32]) -> Nesting {
    Nesting { inside: names(inside), detached: names(detached) }
}

#[test]
fn a_request_is_inside_the_slots_of_its_ancestors_and_detached_from_the_others_that_are_named() {
    let found = find(running(&programs()), &lineage(&[50, 3, 1], &[]), &[3, 2, 9]);
    assert_eq!(found, nesting(&[3, 1], &[2]));
    assert_eq!(
        [nesting(&[], &[]), nesting(&[1], &[]), nesting(&[], &[1])].map(|it| it.is_empty()),
        [true, false, false]
    );
}

#[test]
fn a_member_of_a_followed_group_is_inside_and_a_stranger_with_the_pid_is_not() {
    let tied = |start, group| {
        holding([Slot { program: Some(Child { pid: 1, start, group }), ..program(1, 1, &[]) }])
    };
    let is_inside = |entry: Entry, lineage| !find(running(&entry), &lineage, &[]).inside.is_empty();
    assert!(is_inside(tied(5, Some(8)), lineage(&[50], &[8])));
    assert!(!is_inside(tied(5, Some(8)), lineage(&[50], &[9])));
    assert!(!is_inside(tied(4, None), lineage(&[50, 1], &[])));
    assert!(
        !is_inside(tied(6, Some(8)), lineage(&[50], &[8])),
        "the slot is younger than the request's process"
    );
}

#[test]
fn a_later_group_with_the_number_of_a_followed_one_is_not_part_of_its_slot() {
    let is_part = |leader, start| {
        let lineage = Lineage { ancestors: vec![OWN], groups: vec![Process { pid: 8, start: leader }] };
        lineage.is_part_of(Child { pid: 9, start, group: Some(8) })
    };
    assert_eq!([0, 3, 4, 5].map(|leader| is_part(leader, 4)), [true, true, true, false]);
    assert!(is_part(5, 0), "the start of the slot's process is unknown");
}

#[test]
fn a_lineage_is_needed_only_for_a_slot_that_is_old_enough_and_can_be_seen() {
    let (entry, older) = (programs(), Requester { process: Process { start: 4, ..OWN }, ..requester(&[]) });
    assert_eq!([0, 1].map(|scope| requester(&[]).may_descend_from(&of(7, scope, &entry))), [true, false]);
    assert!(!older.may_descend_from(&running(&entry)));
}

#[test]
fn another_gate_of_the_same_process_lends_only_a_slot_from_before_an_exec() {
    let child = Slot { child: program(1, 1, &[]).program, program: None, ..program(1, 1, &[]) };
    let entry = holding([child, program(2, 1, &[])]);
    assert_eq!(find(of(50, 0, &entry), &lineage(&[2, 1], &[]), &[]), nesting(&[2], &[]));
    assert_eq!(find(of(50, 1, &entry), &Lineage::default(), &[1]), nesting(&[], &[1]));
}

#[test]
fn in_a_sandbox_it_is_detached_until_the_slots_gate_says_that_it_is_inside() {
    let (silent, named) = (holding([program(1, 1, &[])]), names(&[1]));
    let [enclosing, other] =
        ["own", "other"].map(|stem| changed(silent.clone(), |it| it.encloses.push(stem.into())));
    assert_eq!(find(of(7, 1, &other), &lineage(&[1], &[]), &[1]), nesting(&[], &[1]));
    assert_eq!(find(of(7, 1, &enclosing), &Lineage::default(), &[]), nesting(&[1], &[]));
    let members = [of(7, 1, &silent), of(7, 1, &enclosing), of(7, 0, &silent)];
    assert_eq!(members.map(|it| requester(&named).awaits_word_from(&it)), [true, false, false]);
    assert!(!requester(&[]).awaits_word_from(&members[0]));
}

#[test]
fn a_slot_may_be_named_by_the_pid_of_its_owner() {
    let entry = programs();
    let detached = |pid, slot| {
        let named = [SlotName { pid, ..name(slot) }];
        Nesting::find(&requester(&named), &Lineage::default(), &[running(&entry)], &Nesting::default())
            .detached
    };
    assert_eq!([detached(7, 2), detached(8, 2), detached(7, 9)], [names(&[2]), vec![], vec![]]);
}

#[test]
fn an_earlier_search_stands_only_for_the_slots_that_are_not_seen() {
    let (entry, earlier) = (programs(), nesting(&[9, 2], &[9, 8, 3]));
    let found = Nesting::find(&requester(&[]), &lineage(&[1], &[]), &[running(&entry)], &earlier);
    assert_eq!(found, nesting(&[9, 1], &[8]));
}

#[test]
fn only_the_innermost_64_are_kept() {
    let all: Vec<_> = (1..=70).rev().collect();
    let kept = |earlier| Nesting::find(&requester(&[]), &Lineage::default(), &[], &earlier);
    assert_eq!(kept(nesting(&all, &[])), nesting(&all[..64], &[]));
    assert_eq!(kept(nesting(&all[..10], &all[10..])), nesting(&all[..10], &all[10..64]));
}
