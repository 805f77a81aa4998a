use crate::Row;
use std::time::Duration;

use super::*;
use crate::Child;

/// Each is a pid, its parent, its group and its start.
fn table(rows: &[(u32, u32, u32, u64)]) -> Vec<Row> {
    let row =
        |&(pid, parent, group, start)| Row { process: Process { pid, start }, parent, group, is_fork: false };
    rows.iter().map(row).collect()
}

fn root(pid: u32, group: Option<u32>) -> Child {
    Child { pid, start: 5, group }
}

fn pids(trees: &Trees) -> Vec<Vec<u32>> {
    let sorted =
        |tree: &Vec<Row>| tree.iter().map(|row| row.process.pid).collect::<std::collections::BTreeSet<_>>();
    trees.members.iter().map(|tree| sorted(tree).into_iter().collect()).collect()
}

#[test]
fn a_slot_has_its_descendants_and_a_followed_group_and_no_stranger_with_a_reused_pid() {
    let older = [(20, 10, 0, 4), (21, 1, 10, 4)];
    let rows =
        [(10, 1, 10, 5), (11, 10, 0, 5), (12, 11, 0, 7), (13, 1, 10, 5), (14, 13, 0, 9), (30, 1, 0, 6)];
    let find = |roots: &[Child]| pids(&Trees::find(&table(&[&rows[..], &older].concat()), roots));
    assert_eq!(find(&[root(10, None), root(30, None)]), [vec![10, 11, 12], vec![]]);
    assert_eq!(find(&[root(10, None), root(10, Some(10))]), [[10, 11, 12, 13, 14]]);
}

#[test]
fn a_slot_inside_another_is_measured_once_and_counts_for_both() {
    let rows = table(&[(10, 1, 0, 5), (11, 10, 0, 5), (12, 11, 0, 5), (13, 12, 0, 5)]);
    let trees = Trees::find(&rows, &[root(12, None), root(10, None)]);
    assert_eq!(pids(&trees), [[10, 11], [12, 13]]);
    let footprint = |least, most, spike| Footprint { least, most, spike };
    let uses = trees.uses(&[footprint(1, 2, 9), footprint(10, 20, 30)]);
    assert_eq!(uses.totals(|root| root.pid == 10).into_values().collect::<Vec<_>>(), [footprint(1, 2, 9)]);
    let uses = uses.totals(|_| true);
    assert_eq!(
        [10, 12].map(|pid| uses[&root(pid, None).process()]),
        [footprint(11, 22, 30), footprint(10, 20, 30)]
    );
}

proptest! {
    #![proptest_config(cases(2000))]

    #[test]
    fn in_any_table_no_process_is_counted_twice(
        links in prop::collection::vec((0..7u32, 0..7u32, 4..7u64), 7),
        roots in prop::collection::vec((0..7u32, any::<bool>()), 1..5),
    ) {
        let rows: Vec<_> = (0..).zip(links).map(|(pid, (parent, group, start))| (pid, parent, group, start)).collect();
        let roots: Vec<_> = roots.into_iter().map(|(pid, follows)| root(pid, follows.then_some(pid))).collect();
        let trees = Trees::find(&table(&rows), &roots);
        let sizes = trees.members.iter().map(|tree| Footprint { least: tree.len() as u64, ..Footprint::default() });
        let (sizes, mut all): (Vec<_>, _) = (sizes.collect(), pids(&trees).concat());
        all.sort();
        all.dedup();
        prop_assert_eq!(sizes.iter().map(|it| it.least).sum::<u64>(), all.len() as u64);
        prop_assert!(trees.uses(&sizes).totals(|_| true).values().all(|it| it.least <= all.len() as u64));
    }
}

#[test]
fn samples_slow_down_by_steps_until_all_gates_spend_a_third_of_a_percent() {
    let pauses = |took_us: &[u64], gates| {
        let mut sampling = Sampling::default();
        let note = |took: &u64| {
            sampling.note(Duration::from_micros(*took), gates);
            sampling.pause().as_millis()
        };
        took_us.iter().map(note).collect::<Vec<_>>()
    };
    assert_eq!(pauses(&[9000, 100, 9000, 9000, 9000], 1), [500, 250, 250, 250, 500]);
    assert_eq!(pauses(&[900; 5], 10), [500, 1000, 2000, 3000, 3000]);
    assert_eq!(pauses(&[900; 9], 1000)[6..], [32_000, 60_000, 60_000]);
}

#[test]
fn a_figure_of_nothing_is_unknown() {
    let figures = |least, spike| {
        let footprint = Footprint { least, most: 9, spike };
        (footprint.used(), footprint.peak())
    };
    assert_eq!(
        [figures(0, 0), figures(0, 5), figures(3, 2)],
        [(None, None), (None, Some(5)), (Some(3), Some(3))]
    );
}
