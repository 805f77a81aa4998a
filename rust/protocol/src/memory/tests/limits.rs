use super::*;
use crate::memory::limits::Level;

/// Each is its id, and its available and total bytes if it has a limit.
fn under(cgroups: &[(u64, Option<(u64, u64)>)]) -> Limits {
    let memory = |(available, total)| Memory { available, total };
    let cgroups = cgroups.iter().map(|(id, limit)| Cgroup { id: *id, memory: limit.map(memory) }).collect();
    Limits { cgroups, ..machine(900) }
}

#[test]
fn the_floor_is_a_tenth_and_at_most_that_of_32_gib() {
    let floors = [10 << 30, 64 << 30].map(|total| Memory { available: 0, total }.floor(None));
    assert_eq!(floors, [1 << 30, 3_435_973_836]);
}

#[test]
fn the_smallest_limit_bounds_a_request_and_the_nearest_is_its_domain() {
    let limits = under(&[(4, None), (3, Some((0, 800))), (2, Some((0, 500)))]);
    assert_eq!(
        (limits.most(None), limits.most(Some(7)), limits.domain()),
        (Some((450, true)), Some((493, true)), 3)
    );
    assert_eq!((machine(0).most(None), under(&[(4, None)]).domain()), (Some((900, false)), 0));
}

#[test]
fn of_two_readings_the_lower_counts_for_each_limit() {
    let earlier =
        Limits { machine: machine(800).machine, ..under(&[(2, Some((9, 500))), (3, Some((1, 500)))]) };
    let lower = under(&[(3, Some((5, 500))), (2, Some((5, 500)))]).no_more_than(&earlier);
    assert_eq!(lower.each().map(|(_, it)| it.available).collect::<Vec<_>>(), [1, 5, 800]);
}

#[test]
fn a_promise_counts_against_the_limits_that_it_shares() {
    let limits = under(&[(3, Some((300, 300))), (2, Some((500, 500))), (1, None)]);
    let find = |cgroups: &[u64], bytes| {
        let entry = changed(holding([promising(1, bytes, &[])]), |it| it.cgroups = cgroups.into());
        let scene = Scene::new(9).under(limits.clone()).and_elsewhere(entry);
        let view = scene.view();
        let (_, found) = shortage(&view, 1, &scene.request(person(1).memory(1))).unwrap();
        (found.free, found.is_of_cgroup, !found.promises.is_empty())
    };
    assert_eq!(find(&[4, 3, 2, 1], 100), (170, true, true));
    assert_eq!([100, 400].map(|bytes| find(&[5, 2, 1], bytes)), [(270, true, false), (50, true, true)]);
    assert_eq!([400, 700].map(|bytes| find(&[6, 1], bytes)), [(270, true, false), (100, false, true)]);
}

#[test]
fn a_process_that_sees_none_of_our_cgroups_shares_each_limit_until_it_is_located_outside() {
    let mut limits = under(&[(4, None), (3, Some((0, 300))), (2, Some((0, 500)))]);
    let pairs = |theirs: &[u64]| limits.pairs_to_locate(theirs).collect::<Vec<_>>();
    assert_eq!([pairs(&[9, 8]), pairs(&[9, 2]), pairs(&[])], [vec![(3, 9), (2, 9)], vec![], vec![]]);
    let shared = |limits: &Limits, theirs: &[u64]| {
        [Level::Cgroup(1), Level::Cgroup(2), Level::Machine].map(|level| limits.is_shared(level, theirs))
    };
    assert_eq!(shared(&limits, &[9, 8]), [true; 3]);
    limits.located = [((3, 9), false), ((2, 9), true)].into();
    assert_eq!(shared(&limits, &[9, 8]), [false, true, true]);
    assert_eq!([shared(&limits, &[7]), shared(&limits, &[])], [[true; 3]; 2]);
}

#[test]
fn a_declared_limit_holds_every_promise_and_what_the_slots_use() {
    let declared = |available| Limits { declared: Some(Memory { available, total: 500 }), ..machine(900) };
    let mut entry = holding([promising(1, 200, &[])]);
    entry.header.cgroups = vec![9];
    let free = |limits, used| {
        Scene::new(9)
            .under(limits)
            .and_elsewhere(entry.clone())
            .measured(using(&[(1, used)]))
            .most_memory(person(1))
    };
    assert_eq!([free(declared(500), 0), free(declared(500), 150), free(declared(300), 150)], [250, 250, 200]);
    assert_eq!(declared(500).no_more_than(&declared(300)), declared(300));
    assert_eq!((declared(0).most(None), declared(0).domain()), (Some((450, true)), (1 << 62) + 500));
}

#[test]
fn a_promise_is_sure_to_count_on_the_machine_under_a_declared_limit_and_in_its_own_cgroups() {
    let binds = |domain| Limits::surely_binds(domain, &[4, 3]);
    assert_eq!([0, 1 << 62, 3, 2].map(binds), [true, true, true, false]);
}
