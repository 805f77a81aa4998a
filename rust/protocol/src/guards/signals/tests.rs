use super::*;
use crate::guards::pressure::Pressure::{Critical, Elevated, Ok, Unknown};

fn levels(readings: impl IntoIterator<Item = Reading>) -> Vec<Pressure> {
    let mut signals = Signals::default();
    let note = |reading| {
        signals.note(reading);
        signals.level()
    };
    readings.into_iter().map(note).collect()
}

fn tasks(percent: f64) -> Reading {
    Reading { cgroup_tasks: Some(percent), ..Reading::default() }
}

#[test]
fn each_level_begins_at_one_threshold_and_ends_below_a_lower_one() {
    let none = Reading::default();
    let cases: [(&dyn Fn(f64) -> Reading, _); 4] = [
        (&|value| Reading { memory: Some(value), ..none }, [85.0, 95.0, 90.0, 80.0]),
        (&|value| Reading { stalls: Some(value), ..none }, [5.0, 20.0, 10.0, 2.0]),
        (&|value| Reading { cgroup_memory: Some(value), ..none }, [80.0, 90.0, 85.0, 75.0]),
        (&tasks, [80.0, 90.0, 85.0, 75.0]),
    ];
    for (reading, [up, top, eased, down]) in cases {
        let values =
            [up - 0.1, up, top - 0.1, top, eased, eased - 0.1, top - 0.1, down, down - 0.1, up - 0.1];
        let expected = [Ok, Elevated, Elevated, Critical, Critical, Elevated, Elevated, Elevated, Ok, Ok];
        assert_eq!(levels(values.map(reading)), expected, "{values:?}");
    }
}

#[test]
fn a_signal_that_cannot_be_read_is_unknown_and_keeps_its_hysteresis() {
    assert_eq!(levels([tasks(90.0), Reading::default(), tasks(86.0)]), [Critical, Unknown, Critical]);
}

#[test]
fn the_worst_signal_decides_and_is_named() {
    let mut signals = Signals::default();
    signals.note(Reading { memory: Some(88.0), stalls: Some(0.0), ..tasks(percent(45, 50)) });
    assert_eq!(signals.level(), Critical);
    assert_eq!(signals.causes(), "90% of the cgroup's task limit is taken");
}

#[test]
fn a_large_machine_is_judged_by_what_it_has_left() {
    assert_eq!(memory_taken(1 << 30, 4 << 30), Some(75.0));
    assert_eq!(memory_taken(40 << 30, 1024 << 30), Some(0.0));
    assert_eq!(memory_taken(1 << 30, 1024 << 30), Some(96.875));
    assert_eq!(memory_taken(0, 0), None);
}
