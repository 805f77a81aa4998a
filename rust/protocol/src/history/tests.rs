use proptest::prelude::*;

use super::*;
use crate::{BuildNotes, Charge, CommandNotes, LargestHolder, MAX_CWD, MAX_TEXT, Slot, fixtures};

const STORED: &str = include_str!("../../../../tests/stored/log-1.jsonl");

fn at(event: Event, unix_ms: i64, label: impl ToString) -> Record {
    Record { label: Some(label.to_string()), reason: Some("host_cap".into()), ..Record::new(event, unix_ms) }
}

fn counts(records: impl IntoIterator<Item = Record>) -> Vec<u64> {
    let mut tally = Tally::default();
    records.into_iter().for_each(|record| _ = tally.add(record));
    tally.lines().iter().map(|line| line.count).collect()
}

fn parsed(bytes: &[u8]) -> (Vec<Record>, u64) {
    let mut records = Vec::new();
    let damaged = parse_records(bytes, &mut records);
    (records, damaged)
}

#[test]
fn a_stored_log_loses_no_field_and_has_every_event() {
    use Event::*;
    let (records, damaged) = parsed(STORED.as_bytes());
    assert_eq!((records.iter().flat_map(Record::line).collect::<Vec<_>>(), damaged), (STORED.into(), 0));
    for event in [Refused, Deferred, Waited, Observed, Paused, Resumed, Limit, Budget, Trouble, Peak, Ran] {
        assert!(records.iter().any(|record| record.event == event.name()), "{event:?}");
    }
}

#[test]
fn a_line_that_was_cut_harms_no_other() {
    let line = at(Event::Refused, 1, "a\nb").line();
    for cut in 1..line.len() - 1 {
        let (records, damaged) = parsed(&[&line, &line[..cut], b"\n\n", &line, &line[..cut]].concat());
        assert_eq!((records.len(), damaged), (2, 1));
    }
    let padded = |size: usize| parsed(&[&b" ".repeat(size - line.len()), &line[..]].concat()).1;
    assert_eq!([16_384, 16_385].map(padded), [0, 1]);
}

#[test]
fn a_repeat_within_a_minute_joins_its_line() {
    let refusal = |unix_ms| at(Event::Refused, unix_ms, "job");
    assert_eq!(counts([0, 60_000, 120_000, 180_001, 120_000].map(refusal)), [3, 1, 1]);
    let first = refusal(0);
    let others = [
        at(Event::Deferred, 0, "job"),
        at(Event::Refused, 0, "another"),
        Record { name: "another".into(), ..first.clone() },
        Record { reason: None, ..first.clone() },
        Record { detail: Some("another".into()), ..first.clone() },
    ];
    let same = Record { pid: 7, in_use: 9, ..first.clone() };
    assert_eq!(counts([first].into_iter().chain(others).chain([same])), [2, 1, 1, 1, 1, 1]);
}

#[test]
fn a_storm_of_labels_or_of_waits_has_32_lines_and_one_for_the_rest() {
    let storm =
        |event, every_ms: i64, labels: i64| counts((0..100).map(|n| at(event, n * every_ms, n % labels)));
    let expected = [vec![1; 32], vec![68]].concat();
    assert_eq!(storm(Event::Refused, 5000, 100), expected);
    assert_eq!(storm(Event::Waited, 5000, 1), expected);
    assert_eq!(storm(Event::Waited, 5001, 1), [1; 100]);
}

#[test]
fn the_rest_of_a_storm_keeps_its_span_its_waits_and_its_highest_peak() {
    let peak = |n: u64| Record {
        memory: Some(n % 40),
        memory_peak: Some(n % 45),
        waited_ms: 2,
        longest_wait_ms: n % 47,
        ..at(Event::Peak, n as i64, n)
    };
    let lines = Tally::of((0..50).rev().map(peak).collect()).into_lines();
    let Record { first_unix_ms, last_unix_ms, waited_ms, longest_wait_ms, memory, memory_peak, .. } =
        lines[32];
    assert_eq!((first_unix_ms, last_unix_ms, waited_ms, longest_wait_ms), (32, 49, 36, 46));
    assert_eq!((memory, memory_peak, &lines[32].label, lines[32].rest), (Some(39), Some(44), &None, true));
    let unlabelled = Record { label: None, ..at(Event::Refused, 0, "") };
    let rest = Record { rest: true, ..unlabelled.clone() };
    assert_eq!(counts([unlabelled, rest.clone(), rest]), [1, 2]);
}

#[test]
fn a_full_archive_drops_what_was_written_first_and_keeps_the_totals() {
    let mut records = vec![at(Event::Paused, 0, "")];
    records.extend((1..10_000).map(|n| at(Event::Refused, n * 100_000, n)));
    records.push(Record { last_unix_ms: 2_000_000_000, ..at(Event::Deferred, 0, "still going") });
    let bytes = archive(records.clone());
    let (kept, _) = parsed(&bytes);
    assert!((1_000_000..=1_048_576).contains(&bytes.len()), "{}", bytes.len());
    assert_eq!((kept[0].dropped, &kept[0].label, kept[1].dropped), (true, &None, false));
    assert_eq!(kept[kept.len() - 2..], records[records.len() - 2..]);
    let counted: Vec<_> = totals(&kept).into_iter().map(|it| (it.event, it.reason, it.count)).collect();
    assert_eq!(
        counted,
        [("refused".into(), "host_cap".into(), 9999), ("deferred".into(), "host_cap".into(), 1)]
    );
    assert_eq!(archive(kept), bytes);
}

#[test]
fn runs_and_refusals_never_push_each_other_below_half_of_an_archive() {
    let many = |event, count: i64| (0..count).map(move |n| at(event, n * 100_000, n));
    let kept = |first: (Event, i64), second: (Event, i64)| {
        let bytes = archive(many(first.0, first.1).chain(many(second.0, second.1)).collect());
        assert!((MAX_ARCHIVE * 9 / 10..=MAX_ARCHIVE).contains(&bytes.len()));
        let (records, _) = parsed(&bytes);
        [first.0, second.0]
            .map(|event| records.iter().filter(|it| !it.dropped && it.is_any(&[event])).count())
    };
    for routine in [Event::Ran, Event::Waited, Event::Peak] {
        assert_eq!(kept((Event::Refused, 1000), (routine, 20_000))[0], 1000);
        assert_eq!(kept((routine, 1000), (Event::Refused, 20_000))[0], 1000);
        assert!(kept((Event::Refused, 20_000), (routine, 20_000)).iter().all(|count| *count > 2500));
    }
}

#[test]
fn a_record_with_the_longest_texts_can_be_read() {
    let [text, folder, detail] = [MAX_TEXT, MAX_CWD, 1000].map(|length| "\x01".repeat(length));
    let (name, label, cwd) = (text.clone(), Some(text), Some(folder));
    let holder = LargestHolder {
        name: name.clone(),
        pid: 1,
        in_use: 1,
        memory: None,
        label: label.clone(),
        cwd: cwd.clone(),
    };
    let record = Record {
        name,
        label,
        cwd,
        detail: Some(detail.into()),
        holder: Some(holder),
        ..at(Event::Refused, 0, "")
    };
    assert_eq!(parsed(&record.line()).0[0].cwd, record.cwd);
}

#[test]
fn runs_that_end_together_keep_a_line_each() {
    assert_eq!(counts((0..100).map(|_| at(Event::Ran, 0, "same"))), [1; 100]);
}

#[test]
fn a_run_is_recorded_from_five_seconds_on_with_its_wait_and_its_largest_share() {
    let at_ms = |ms| fixtures::at_ms(ms).instant;
    let slot = Slot::starting(at_ms(3000), 2, Charge::Interactive, None);
    let build = BuildNotes { wanted: 8, lacked_memory: true, largest: 3, job_ms: 3000, until: at_ms(4000) };
    let notes =
        CommandNotes { made: at_ms(1000), awaited: Some("memory".into()), build: Some(build), holder: None };
    let now = fixtures::at_ms(9000);
    assert_eq!(record_of_run(&notes, &slot, at_ms(5999), now), None);
    let record = record_of_run(&notes, &slot, at_ms(6000), now).unwrap();
    assert_eq!((record.waited_ms, record.held_ms, record.share), (2000, Some(3000), Some(3)));
    assert_eq!(record.mean_share, Some(2.3));
    assert_eq!(record.detail.as_deref(), Some("it could have used 8, but memory was short"));
    assert_eq!((record.first_unix_ms, record.last_unix_ms), (now.unix_ms - 8000, now.unix_ms));
}

#[test]
fn lines_from_when_the_clock_was_ahead_are_dropped_before_newer_ones() {
    let mut records = vec![at(Event::Deferred, 0, "repeated")];
    records.extend((1..10_000).map(|n| at(Event::Refused, (1 << 40) + n * 100_000, n)));
    records.extend([at(Event::Deferred, 1, "repeated"), at(Event::Refused, 2, "new")]);
    let (kept, _) = parsed(&archive(records));
    let newest = kept[kept.len() - 3..].iter().map(|it| (it.label.as_deref().unwrap(), it.count));
    assert_eq!(newest.collect::<Vec<_>>(), [("9999", 1), ("repeated", 2), ("new", 1)]);
}

#[test]
fn the_totals_name_nobody_and_fit_in_an_archive_however_many_and_long_they_are() {
    let (stored, _) = parsed(STORED.as_bytes());
    let long = |n: i64| Record {
        reason: Some(format!("{:\u{1}>32}", n % 64).into()),
        detail: Some("x".repeat(8000).into()),
        first_unix_ms: n * 100_000,
        last_unix_ms: n * 100_000,
        ..stored[3].clone()
    };
    let bytes = archive((0..300).map(long).collect());
    let (lines, _) = parsed(&bytes);
    assert_eq!(
        (&*lines[0].name, &lines[0].holder, &lines[0].detail, lines[63].dropped),
        ("", &None, &None, true)
    );
    assert!((MAX_ARCHIVE - 24 * 1024..=MAX_ARCHIVE).contains(&bytes.len()), "{}", bytes.len());
}

#[test]
fn a_damaged_log_cannot_make_the_totals_grow_without_end() {
    let with = |reason: String| Record { reason: Some(reason.into()), ..Record::new(Event::Refused, 0) };
    assert_eq!(totals(&(0..100).map(|n| with(n.to_string())).collect::<Vec<_>>()).len(), 64);
    assert_eq!(totals(&[32, 33].map(|length| with("x".repeat(length)))).len(), 1);
}

proptest! {
    #![proptest_config(fixtures::cases(200))]

    #[test]
    fn no_event_is_lost_however_often_lines_are_merged(events in prop::collection::vec((0..3usize, 0..200_000i64, 0..60u8), 0..400)) {
        let record = |(event, unix_ms, label): &(usize, i64, u8)| Record {
            waited_ms: u64::from(*label),
            ..at([Event::Refused, Event::Deferred, Event::Waited][*event], *unix_ms, label)
        };
        let records: Vec<_> = events.iter().map(record).collect();
        let of_gates = records.chunks(90).flat_map(|chunk| Tally::of(chunk.into()).into_lines());
        let [before, after] = [records.clone(), parsed(&archive(of_gates.collect())).0].map(|records| {
            let mut totals = totals(&records);
            totals.sort_by_key(|total| total.event.clone());
            totals
        });
        prop_assert_eq!(before, after);
    }
}
