use super::*;
use crate::guards::pressure::Pressure::{Critical, Elevated, Ok, Unknown};

fn at(seconds: u64) -> Instant {
    Instant::default() + Duration::from_secs(seconds)
}

fn trees(counts: &[(u32, u32)]) -> Option<ProcessTrees> {
    Some(ProcessTrees { descendants: counts.iter().copied().collect() })
}

/// The level after each sample, which is a time and a count.
fn levels(breaker: &mut Breaker, samples: &[(u64, u32)]) -> Vec<Pressure> {
    let note = |(seconds, count): &(u64, u32)| {
        breaker.note(trees(&[(1, *count)]), at(*seconds));
        breaker.level()
    };
    samples.iter().map(note).collect()
}

const STORM: [(u64, u32); 4] = [(0, 0), (5, 200), (10, 400), (15, 600)];

#[test]
fn three_samples_at_forty_a_second_trip_it_and_thirty_nine_never_do() {
    assert_eq!(levels(&mut Breaker::default(), &STORM), [Ok, Elevated, Elevated, Critical]);
    let slower: Vec<_> = (0..7).map(|step| (step * 5, step as u32 * 199)).collect();
    assert_eq!(levels(&mut Breaker::default(), &slower), [Ok; 7]);
}

#[test]
fn the_streak_needs_both_its_length_and_its_span() {
    let quick = [(0, 0), (1, 50), (2, 100), (3, 150), (10, 500), (11, 550)];
    assert_eq!(levels(&mut Breaker::default(), &quick)[3..], [Elevated, Elevated, Critical]);
    assert_eq!(levels(&mut Breaker::default(), &[(0, 0), (5, 200), (25, 1000)])[2], Elevated);
}

#[test]
fn one_slower_sample_ends_the_streak() {
    let samples = [(0, 0), (5, 200), (10, 400), (15, 300), (20, 500), (25, 700), (30, 900)];
    assert_eq!(levels(&mut Breaker::default(), &samples)[3..], [Ok, Elevated, Elevated, Critical]);
}

#[test]
fn a_large_tree_that_does_not_grow_is_only_elevated() {
    let samples = [(0, 1499), (30, 1500), (60, 1500), (90, 1500), (120, 1499)];
    assert_eq!(levels(&mut Breaker::default(), &samples), [Ok, Elevated, Elevated, Elevated, Ok]);
}

#[test]
fn an_unreadable_table_is_unknown_and_keeps_the_streak() {
    let mut breaker = Breaker::default();
    levels(&mut breaker, &STORM[..3]);
    assert_eq!((breaker.note(None, at(15)), breaker.level()), (None, Unknown));
    assert_eq!(breaker.due_in(false, at(15)), OFTEN);
    assert_eq!(levels(&mut breaker, &[(20, 800)]), [Critical]);
}

#[test]
fn a_trip_names_the_fastest_growers_once_and_lasts_until_a_reset() {
    let mut breaker = Breaker::default();
    let tree = |step: u32| trees(&[(1, 10 * step), (2, 300 * step), (3, 7)]);
    let trips: Vec<_> = (0..6).filter_map(|step| breaker.note(tree(step), at(u64::from(step) * 5))).collect();
    assert_eq!(trips, [Trip { total: 937, rate: 62.0, growers: vec![(2, 60.0), (1, 2.0)] }]);
    breaker.note(None, at(30));
    assert_eq!(breaker.level(), Critical);
    assert_eq!(levels(&mut breaker, &[(35, 0), (40, 200), (45, 400)]), [Critical; 3]);
    breaker.reset();
    assert_eq!(levels(&mut breaker, &[(50, 600), (55, 800), (60, 1000)]), [Elevated, Elevated, Critical]);
}

#[test]
fn it_samples_often_only_while_there_is_cause() {
    let mut breaker = Breaker::default();
    let due = |breaker: &Breaker, is_critical, now| breaker.due_in(is_critical, at(now)).as_secs();
    assert_eq!(due(&breaker, false, 0), 0);
    levels(&mut breaker, &[(0, 0)]);
    assert_eq!((due(&breaker, false, 0), due(&breaker, true, 0)), (30, 5));
    breaker.note_automatic_start(at(1));
    assert_eq!(due(&breaker, false, 1), 4);
    levels(&mut breaker, &[(600, 0)]);
    assert_eq!((due(&breaker, false, 600), due(&breaker, false, 601)), (5, 29));
    levels(&mut breaker, &[(630, 1200)]);
    assert_eq!(due(&breaker, false, 630), 5);
}
