use super::*;
use crate::fixtures::{SECOND, promising};
use crate::{Child, Learned, Sampling};

const MIB: u64 = 1 << 20;

fn run(since: u64, mib: u64, complete: bool) -> Run {
    Run {
        kind: "a".into(),
        since: Instant(since),
        peak: Some(mib * MIB),
        complete,
        void: false,
        program: None,
    }
}

/// In MiB, and whether the kind is new.
fn size(runs: impl IntoIterator<Item = Run>) -> (u64, bool) {
    let runs: Vec<_> = runs.into_iter().collect();
    let estimate = Estimate::of(&runs.iter().collect::<Vec<_>>());
    assert_eq!(estimate.is_new(), estimate.sizing() == Sizing::New);
    (estimate.bytes() / MIB, estimate.is_new())
}

fn small(count: u64) -> impl Iterator<Item = Run> {
    (100..100 + count).map(|since| run(since, 80, true))
}

/// A command's, which was granted at instant 1.
fn slot(peak_mib: Option<u64>) -> Slot {
    let mut slot = promising(1, 900 * MIB, &[]);
    slot.memory.as_mut().unwrap().peak = peak_mib.map(|mib| mib * MIB);
    Slot { learned: Some(Learned { kind: "a".into(), bytes: 200 * MIB }.into()), ..slot }
}

#[test]
fn the_size_is_the_highest_of_the_last_ten_peaks_and_a_quarter() {
    assert_eq!([size([]), size([run(1, 40, true)])], [(64, true); 2]);
    assert_eq!([2, 3].map(|count| size(small(count))), [(100, true), (100, false)]);
    assert_eq!([9, 10].map(|count| size(small(count).chain([run(1, 400, true)])).0), [500, 100]);
}

#[test]
fn runs_that_are_not_complete_raise_the_size_and_neither_count_nor_push_others_out() {
    let running = || (1..30).map(|since| run(since, if since == 29 { 200 } else { 1 }, false));
    assert_eq!(size(running()), (250, true));
    assert_eq!(size(running().chain([run(50, 400, true)])), (500, true));
    assert_eq!(size(small(10).chain(running())), (100, false), "their owners were killed long ago");
    let runs: Vec<_> = running().chain(small(30)).collect();
    assert_eq!(kept_runs(&runs.iter().collect::<Vec<_>>()).iter().filter(|it| **it).count(), 20);
}

#[test]
fn only_the_latest_version_of_a_run_is_kept_in_whatever_order_they_were_stored() {
    let versions = [run(1, 10, false), run(1, 20, true), run(1, 20, true), run(1, 20, false)];
    assert_eq!(kept_runs(&versions.each_ref()), [false, true, false, false]);
    assert_eq!(size(small(2).chain([run(1, 400, true), run(1, 400, true).voided()])), (100, true));
}

#[test]
fn a_run_is_complete_when_it_ends_or_has_lasted_a_minute_unless_it_cannot_be_measured() {
    let taught = |peak, has_ended, ms: u32| {
        let run = run_of(&slot(peak), has_ended, 7, Instant(1) + SECOND / 1000 * ms).unwrap();
        (run.complete, run.program.is_some())
    };
    assert_eq!([59_999, 60_000].map(|ms| taught(Some(1), false, ms)), [(false, true), (true, true)]);
    assert_eq!([999, 1000].map(|ms| taught(None, true, ms)), [(true, false), (false, false)]);
    assert_eq!([999, 60_000].map(|ms| taught(None, false, ms)), [(false, true), (false, false)]);
    let of = |slot: Slot| run_of(&slot, false, 7, Instant(1)).map(|run| run.program.is_some());
    let leader = slot(None).program.map(|it| Child { group: Some(1), ..it });
    assert_eq!(run_of(&slot(None), false, 7, Instant(1)).unwrap().voided().program, None);
    assert_eq!(of(Slot { program: leader, ..slot(None) }), Some(false));
    assert_eq!(of(Slot { child: slot(None).program, program: None, ..slot(None) }), Some(false));
    assert_eq!(
        [Slot { program: None, ..slot(None) }, Slot { learned: None, ..slot(None) }].map(of),
        [None; 2]
    );
}

#[test]
fn after_a_minute_a_slot_promises_only_what_it_and_its_kind_have_shown() {
    let lowered =
        |peak, seconds| mature_promise(&slot(peak), Instant(1) + SECOND * seconds).map(|it| it / MIB);
    assert_eq!(
        [Some(40), Some(400), Some(720), None].map(|peak| lowered(peak, 60)),
        [Some(200), Some(500), None, None]
    );
    assert_eq!(lowered(Some(40), 59), None);
}

#[test]
fn a_slot_that_is_learned_from_is_sampled_in_proportion_to_its_age_however_many_gates_there_are() {
    let pauses = |took_us, gates| {
        let mut sampling = Sampling::default();
        (0..9).for_each(|_| sampling.note(Duration::from_micros(took_us), gates));
        [0, 400, 2000, 16_000, 59_000, 64_000]
            .map(|ms| sampling.pause_for_learning(SECOND / 1000 * ms).as_millis())
    };
    assert_eq!(pauses(100, 1000), [20, 100, 250, 1000, 1000, 4000]);
    assert_eq!(pauses(100, 1), [20, 100, 250, 250, 250, 250]);
    assert_eq!(pauses(9900, 1)[..3], [200, 200, 250]);
    assert_eq!(Sampling::default().pause_for_learning(Duration::ZERO).as_millis(), 20);
}

#[test]
fn its_shared_pages_are_told_apart_more_often_while_it_is_young() {
    assert_eq!(
        [3, 4, 60, 3600].map(|seconds| Sampling::closely(2, Some(SECOND * seconds))),
        [50, 100, 800, 1000]
    );
    assert_eq!(Sampling::closely(3, None), 1500);
}
