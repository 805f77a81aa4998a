use proptest::prelude::*;

use super::*;
use crate::fixtures::{Scene, at_ms, cases, changed, holding, machine, person, promising, running, using};
use crate::{Entry, Member, OwnerId, Process, Slot, Usage, shortage};

mod limits;
mod measuring;

#[test]
fn only_a_tied_slot_of_our_own_namespace_can_be_measured() {
    let entry = holding([
        promising(2, 200, &[]),
        Slot { program: None, ..promising(3, 1, &[]) },
        promising(1, 1, &[]),
    ]);
    let id = OwnerId::Gate { process: Process { pid: 7, start: 5 }, scope: 1 };
    let roots = Promised::roots(&[Member { id, ..running(&entry) }, running(&entry)], 0);
    assert_eq!(roots.iter().map(|root| root.pid).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn only_the_last_slot_of_a_fresh_claim_of_another_gate_is_unsettled() {
    let untied = |ms| Slot { program: None, since: at_ms(ms).instant, ..promising(0, 1, &[]) };
    let unsettled = |claim, now_ms, is_own: bool| {
        let (mut entry, empty) = (holding([untied(9), untied(10)]), Entry::default());
        (entry.header.claim, entry.header.updated) = (claim, at_ms(10).instant);
        let members = [running(&empty), running(&entry)];
        let promises = Promised::among(&members[usize::from(is_own)..], 0);
        promises.iter().map(|it| it.is_unsettled(at_ms(now_ms).instant)).collect::<Vec<_>>()
    };
    let claim = Some(Usage::default());
    assert_eq!(unsettled(claim, 12, false), [false, true]);
    for found in [unsettled(claim, 13, false), unsettled(None, 10, false), unsettled(claim, 10, true)] {
        assert_eq!(found, [false, false]);
    }
}
