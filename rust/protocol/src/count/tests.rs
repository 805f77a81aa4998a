use super::*;
use crate::budget::TOKEN;
use crate::fixtures::{SECOND, at_ms, name, program, weighing};
use crate::{Budget, Charge, Checkpoint, CommandLine, Header, Instant, Row, Spawn, Waiter};

const NOW_MS: u64 = 1_000_000;
/// Pids say what became of their processes. All began at 5.
const READER: u32 = 9;
const RUNNING: u32 = 10;
const STOPPED: u32 = 11;
const ZOMBIE: u32 = 12;
const REAPED: u32 = 13;
/// In a namespace below the reader's.
const ENDED_BELOW: u32 = 14;

/// Of the groups, only `RUNNING` runs.
struct Machine(Lock);

impl Evidence for Machine {
    fn inspect(&self, pid: u32) -> Option<Sighting> {
        [RUNNING, STOPPED].contains(&pid).then_some(Sighting { start: 5, stopped: pid == STOPPED })
    }

    fn was_reaped(&self, pid: u32) -> bool {
        pid == REAPED
    }

    fn group_runs(&mut self, group: Group) -> bool {
        group.id == RUNNING
    }

    fn foreign_child_runs(&mut self, child: Child) -> bool {
        child.pid != ENDED_BELOW
    }

    /// By the owner's pid. The one orphan is `RUNNING`.
    fn orphans(&mut self, owner: Process, after: u64) -> Orphans {
        let row =
            Row { process: Process { pid: RUNNING, start: 5 }, parent: 1, group: RUNNING, is_fork: false };
        match owner.pid {
            REAPED => Orphans::among(&[row], owner, after, (5, 100), |_| Some(CommandLine::of(b"sleep"))),
            ZOMBIE => Orphans::Hidden,
            _ => Orphans::NotSearched,
        }
    }

    fn marker_lock(&self) -> Lock {
        self.0
    }
}

fn identity() -> Identity {
    Identity::new(Process { pid: READER, start: 5 }, "this".into(), 0)
}

fn examine<T>(act: impl FnOnce(Examiner<'_>) -> T) -> T {
    act(Examiner::new(&identity(), at_ms(NOW_MS), Some(2 * SECOND)))
}

fn near(pid: u32) -> OwnerId {
    OwnerId::Gate { process: Process { pid, start: 5 }, scope: scope(&identity()) }
}

fn far(pid: u32) -> OwnerId {
    OwnerId::Gate { process: Process { pid, start: 5 }, scope: !scope(&identity()) }
}

fn slot(weight: u32, child: Option<(u32, Option<u32>)>) -> Slot {
    let child = child.map(|(pid, group)| Child { pid, start: 5, group });
    Slot {
        child,
        starting: None,
        ..Slot::starting(Instant(weight.into()), weight, Charge::Interactive, None)
    }
}

/// Written `age_ms` ago, and stale after a second.
fn entry(age_ms: u64, slots: Vec<Slot>) -> Entry {
    let (updated, usage) = (at_ms(NOW_MS - age_ms).instant, slots.iter().map(Slot::usage).sum());
    let header =
        Header { boot: "this".into(), updated, stale_after_ms: Some(1000), usage, ..Header::default() };
    Entry { header, slots: Some(slots), ..Entry::default() }
}

fn with(mut entry: Entry, change: impl FnOnce(&mut Header)) -> Entry {
    change(&mut entry.header);
    entry
}

fn discounted(id: OwnerId, state: State, mut entry: Entry, lock: Lock) -> Header {
    examine(|examiner| examiner.discount(id, state, &mut entry, &mut Machine(lock)));
    entry.header
}

#[test]
fn usage_adds_up_and_does_not_overflow() {
    let usage = |each| Usage { in_use: each, automatic: each + 1, starting: each + 2 };
    assert_eq!(usage(10) + usage(100) - usage(1), usage(109));
    assert_eq!(weighing(1) + weighing(u32::MAX), weighing(u32::MAX));
}

#[test]
fn an_owner_is_gone_only_on_proof() {
    let of_boot = |boot: &str| with(entry(0, vec![]), |header| header.boot = boot.into());
    let life = |id, boot, lock| examine(|examiner| examiner.life_of(id, &of_boot(boot), &Machine(lock)));
    let started_at =
        |start| OwnerId::Gate { process: Process { pid: RUNNING, start }, scope: scope(&identity()) };
    for (id, expected) in [
        (near(RUNNING), State::Running),
        (near(READER), State::Running),
        (near(STOPPED), State::Stopped),
        (near(ZOMBIE), State::Gone),
        (started_at(4), State::Gone),
        (started_at(0), State::Running),
        (OwnerId::Plain { pid: RUNNING }, State::Running),
        (OwnerId::Plain { pid: REAPED }, State::Gone),
    ] {
        assert_eq!(life(id, "this", Lock::Abandoned), expected, "{id:?}");
    }
    assert!(Process { pid: 1, start: 4 }.may_be(0), "a start that cannot be read proves nothing");
    for (boot, lock, expected) in [
        ("this", Lock::Abandoned, State::Gone),
        ("this", Lock::Held, State::Running),
        ("this", Lock::Unknown, State::Running),
        ("", Lock::Unknown, State::Running),
        ("another", Lock::Unknown, State::Gone),
        ("another", Lock::Held, State::Running),
    ] {
        assert_eq!(life(far(REAPED), boot, lock), expected, "{boot} {lock:?}");
    }
    let bootless = Identity::new(identity().process, String::new(), 0);
    assert!(!Examiner::new(&bootless, at_ms(0), None).is_from_another_boot(&of_boot("this")));
}

#[test]
fn only_an_entry_that_holds_or_waits_goes_stale_and_only_after_its_time() {
    let state = |entry: Entry| examine(|examiner| examiner.state_of(State::Stopped, State::Running, &entry));
    let holding = |age_ms| entry(age_ms, vec![slot(1, None)]);
    let plain = |age_ms| Entry { updated_unix_ms: Some(at_ms(NOW_MS - age_ms).unix_ms), ..holding(0) };
    assert_eq!([1000, 1001].map(holding).map(state), [State::Stopped, State::Stale]);
    assert_eq!([2000, 2001].map(plain).map(state), [State::Stopped, State::Stale]);
    assert_eq!(state(entry(5000, vec![])), State::Stopped);
    assert_eq!(state(with(entry(5000, vec![]), |header| header.waiting = 1)), State::Stale);
    assert_eq!(state(with(holding(NOW_MS), |header| header.stale_after_ms = None)), State::Stopped);
    assert_eq!(state(with(holding(0), |header| header.closed = true)), State::Gone);
    assert_eq!(examine(|it| it.state_of(State::Gone, State::Stale, &holding(5000))), State::Gone);
    assert_eq!(examine(|it| it.state_of(State::Running, State::Stale, &holding(0))), State::Stale);
}

#[test]
fn a_slot_is_left_out_only_as_the_table_says() {
    // Each weight is one bit of the count.
    let slots = vec![
        slot(1, None),
        slot(2, Some((RUNNING, None))),
        slot(4, Some((ZOMBIE, None))),
        slot(8, Some((REAPED, None))),
        slot(16, Some((REAPED, Some(RUNNING)))),
        slot(32, Some((REAPED, Some(REAPED)))),
    ];
    for (id, state, expected) in [
        (near(7), State::Running, 1 + 2 + 4 + 16 + 32),
        (near(7), State::Stopped, 1 + 2 + 16),
        (near(7), State::Stale, 2 + 16),
        (near(7), State::Gone, 2 + 16),
        (far(7), State::Running, 63),
        (far(7), State::Stopped, 63),
        (far(7), State::Stale, 0),
        (far(7), State::Gone, 62),
    ] {
        let header = discounted(id, state, entry(0, slots.clone()), Lock::Abandoned);
        assert_eq!(header.usage, weighing(expected), "{id:?} {state:?}");
        assert_eq!(header.oldest, (expected > 0).then(|| Instant(1 << expected.trailing_zeros())));
    }
}

#[test]
fn a_new_child_that_has_ended_is_left_out_before_it_is_reaped() {
    let aged = |age_ms, child| Slot { since: at_ms(NOW_MS - age_ms).instant, ..slot(1, Some(child)) };
    let new_program = aged(0, (ZOMBIE, None));
    for (slot, expected) in [
        (aged(1000, (ZOMBIE, None)), 0),
        (aged(1001, (ZOMBIE, None)), 1),
        (aged(0, (RUNNING, None)), 1),
        (aged(0, (ZOMBIE, Some(REAPED))), 1),
        (Slot { program: new_program.child, ..new_program }, 1),
    ] {
        let header = discounted(near(7), State::Running, entry(0, vec![slot.clone()]), Lock::Held);
        assert_eq!(header.usage, weighing(expected), "{slot:?}");
    }
}

#[test]
fn children_that_cannot_be_seen_count_until_their_entry_boot_or_namespace_ends() {
    let orphaned = |age_ms| entry(age_ms, vec![slot(1, Some((REAPED, None)))]);
    let never_stale = |age_ms| with(orphaned(age_ms), |header| header.stale_after_ms = None);
    for (pid, entry, lock, expected) in [
        (7, orphaned(1000), Lock::Abandoned, 1),
        (7, orphaned(1001), Lock::Abandoned, 0),
        (7, never_stale(300_000), Lock::Abandoned, 1),
        (7, never_stale(300_001), Lock::Abandoned, 0),
        (7, with(orphaned(0), |header| header.boot = "another".into()), Lock::Abandoned, 0),
        (1, orphaned(0), Lock::Held, 1),
        (1, orphaned(0), Lock::Abandoned, 0),
    ] {
        assert_eq!(
            discounted(far(pid), State::Gone, entry, lock).usage,
            weighing(expected),
            "{pid} {lock:?}"
        );
    }
}

#[test]
fn warm_ups_end_and_the_absent_leave_the_queue_and_totals_without_slots_stay() {
    let warming = |until_ms| Slot {
        starting: Some(at_ms(until_ms).instant),
        charge: Charge::Automatic,
        ..slot(1, Some((RUNNING, None)))
    };
    let waiter = Waiter {
        stays: false,
        since: Instant(0),
        charge: Charge::User,
        weight: 1,
        deferrable: false,
        more: 0,
        blocked_locally: false,
        memory: None,
        is_build: false,
    };
    let busy = with(entry(0, vec![warming(NOW_MS), warming(NOW_MS + 1), warming(NOW_MS + 2)]), |header| {
        (header.waiting, header.waiters, header.claim) = (1, vec![waiter], Some(weighing(1)));
    });
    for (state, queued) in [(State::Running, 1), (State::Gone, 0)] {
        let Header { usage, waiting, waiters, claim, .. } =
            discounted(near(7), state, busy.clone(), Lock::Held);
        assert_eq!(usage, Usage { in_use: 3, automatic: 3, starting: 2 });
        assert_eq!([waiting as usize, waiters.len(), claim.iter().len()], [queued; 3]);
    }
    let plain = with(entry(0, vec![]), |header| header.usage = weighing(3));
    for (state, expected) in [(State::Running, 3), (State::Stale, 0)] {
        assert_eq!(
            discounted(OwnerId::Plain { pid: 7 }, state, plain.clone(), Lock::Held).usage,
            weighing(expected)
        );
    }
}

#[test]
fn an_entry_stays_while_it_holds_or_owes_by_its_own_rate_or_the_readers() {
    let rate = |rate| Budget { rate, ..Budget::default() };
    let owing = |own_rate| {
        let bucket = Some(Checkpoint { at: at_ms(NOW_MS - 500).instant, owed: TOKEN, plain_until: 0 });
        with(entry(0, vec![]), |header| (header.bucket, header.budget) = (bucket, Some(rate(own_rate))))
    };
    let matters = |entry: Entry, readers| examine(|it| it.still_matters(&entry, Bucket::of(&rate(readers))));
    assert!(
        matters(owing(1.0), 10.0) && matters(owing(10.0), 1.0) && matters(entry(0, vec![slot(1, None)]), 1.0)
    );
    assert!(
        !matters(owing(10.0), 10.0)
            && !matters(with(owing(1.0), |header| header.boot = "another".into()), 1.0)
    );
}

#[test]
fn an_ended_commands_plain_entry_stays_while_an_admit_counts() {
    let matters = |(is_of_run, ago)| {
        let entry = Entry { is_of_run, admits: vec![at_ms(NOW_MS).unix_ms - ago], ..entry(0, vec![]) };
        examine(|it| it.still_matters(&entry, Bucket::of(&Budget::default())))
    };
    assert_eq!([(true, 10_000), (true, 10_001), (false, 0)].map(matters), [true, false, false]);
}

#[test]
fn a_process_counts_once_by_a_running_owners_slot_and_never_by_a_lighter_one() {
    let tied = |weight, adopted| {
        entry(0, vec![slot(9, None), Slot { adopted, ..slot(weight, Some((RUNNING, None))) }])
    };
    let twice = |owners: &[(OwnerId, State, Entry)]| {
        let members: Vec<_> = owners
            .iter()
            .map(|(id, state, entry)| Member { id: *id, state: *state, ..crate::fixtures::running(entry) })
            .collect();
        let mut twice = counted_twice(&members, scope(&identity()));
        assert!(twice.iter().all(|(_, slot)| *slot == 1));
        twice.sort_unstable();
        twice.into_iter().map(|(member, _)| member).collect::<Vec<_>>()
    };
    let (runs, gone) = (|entry| (near(7), State::Running, entry), |entry| (near(7), State::Gone, entry));
    assert_eq!(twice(&[runs(tied(1, false)), runs(tied(1, true))]), [1]);
    assert_eq!(twice(&[gone(tied(1, false)), runs(tied(1, true))]), [0]);
    assert_eq!(twice(&[gone(tied(2, false)), runs(tied(1, true))]), [1]);
    assert_eq!(twice(&[gone(tied(1, false)), gone(tied(1, true)), runs(tied(1, true))]), [0, 1]);
    assert_eq!(twice(&[runs(tied(1, false)), runs(tied(1, false))]), [0; 0]);
    assert_eq!(twice(&[(far(7), State::Running, tied(1, false)), runs(tied(1, true))]), [0; 0]);
}

#[test]
fn in_another_namespace_a_program_ends_with_its_lock_and_an_orphan_on_proof() {
    let slots =
        [slot(1, Some((RUNNING, None))), slot(2, Some((ENDED_BELOW, None))), program(RUNNING, 4, &[])];
    let counts = |id, state| {
        let mut entry = with(entry(0, slots.to_vec()), |header| header.inside = vec![name(1)]);
        examine(|it| it.discount(id, state, &mut entry, &mut Machine(Lock::Abandoned)));
        (entry.header.usage.in_use, entry.header.inside.len())
    };
    assert_eq!([State::Running, State::Gone].map(|state| counts(far(RUNNING), state)), [(7, 1), (1, 0)]);
    assert_eq!(counts(near(RUNNING), State::Stale), (5, 0));
}

#[test]
fn an_open_ended_start_is_over_when_its_owner_is_gone_and_a_warm_up_is_not() {
    let starting = |state, until| {
        let slot =
            Slot { charge: Charge::Automatic, starting: Some(until), ..slot(1, Some((RUNNING, None))) };
        discounted(near(RUNNING), state, entry(0, vec![slot]), Lock::Held).usage.starting
    };
    let states = [State::Running, State::Stopped, State::Stale, State::Gone];
    assert_eq!(states.map(|state| starting(state, Instant::NEVER)), [1, 1, 0, 0]);
    assert_eq!(states.map(|state| starting(state, at_ms(NOW_MS + 1).instant)), [1; 4]);
}

fn spawning(program: &[u8]) -> Slot {
    let spawn = Spawn { last_word: CommandLine::of(program).last_word, ..Spawn::default() };
    Slot { spawn: Some(spawn.into()), ..slot(1, None) }
}

/// The pid that each slot which still counts is tied to.
fn left_of(id: OwnerId, state: State, age_ms: u64, slot: Slot) -> Vec<Option<u32>> {
    let mut entry = entry(age_ms, vec![slot, self::slot(2, None)]);
    examine(|examiner| examiner.discount(id, state, &mut entry, &mut Machine(Lock::Abandoned)));
    entry.slots().iter().map(|slot| slot.tied().map(|child| child.pid)).collect()
}

#[test]
fn an_unfinished_spawn_counts_for_as_long_as_a_process_could_be_its_child() {
    assert_eq!(left_of(near(REAPED), State::Gone, 9000, spawning(b"sleep")), [Some(RUNNING)]);
    assert_eq!(left_of(near(REAPED), State::Gone, 0, spawning(b"true")), []);
    assert_eq!(left_of(near(REAPED), State::Running, 0, spawning(b"sleep")), [None, None]);
    assert_eq!(left_of(far(REAPED), State::Gone, 0, spawning(b"sleep")), [None]);
    assert_eq!(left_of(far(REAPED), State::Gone, 0, spawning(b"true")), []);
    assert_eq!(left_of(far(REAPED), State::Gone, 9000, spawning(b"sleep")), []);
}

#[test]
fn an_unfinished_spawn_counts_until_it_is_searched_for_or_if_that_cannot_be_until_it_is_stale() {
    assert_eq!(left_of(near(ENDED_BELOW), State::Gone, 9000, spawning(b"true")), [None]);
    assert_eq!(left_of(near(ZOMBIE), State::Gone, 0, spawning(b"true")), [None]);
    assert_eq!(left_of(near(ZOMBIE), State::Gone, 9000, spawning(b"true")), []);
}

#[test]
fn a_process_that_was_taken_for_the_child_keeps_the_slot_afterwards_only_by_a_followed_group() {
    let taken = |group| Slot { child: Some(Child { pid: STOPPED, start: 5, group }), ..spawning(b"true") };
    assert_eq!(left_of(near(REAPED), State::Gone, 0, taken(None)), []);
    assert_eq!(left_of(near(REAPED), State::Gone, 0, taken(Some(RUNNING))), [Some(STOPPED)]);
}
