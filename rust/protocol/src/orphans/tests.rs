use super::*;
use crate::budget::Charge;
use crate::time::Instant;

const SECOND: u64 = 100;
const OWNER: Process = Process { pid: 20, start: 500 };
const SHELL: u32 = 10;
const AFTER: u64 = 1000;
const PROGRAM: &[u8] = b"sleep\x0020\0";
const DAEMON: &[u8] = b"python\0daemon.py\0";
const OTHER: &[u8] = b"vi\0notes\0";

#[derive(Clone, Copy)]
struct Seen(Row, Option<&'static [u8]>);

/// In the owner's group, and passed on to the shell that started the owner.
fn orphan(pid: u32, delay: u64, command: &'static [u8]) -> Seen {
    let process = Process { pid, start: AFTER + delay };
    Seen(Row { process, parent: SHELL, group: OWNER.pid, is_fork: false }, Some(command))
}

impl Seen {
    fn with(mut self, change: impl FnOnce(&mut Row)) -> Self {
        change(&mut self.0);
        self
    }

    fn in_group(self, group: u32) -> Self {
        self.with(|row| row.group = group)
    }
}

fn spawn(change: impl FnOnce(&mut Spawn)) -> Slot {
    let (last_word, owner) = (CommandLine::of(PROGRAM).last_word, CommandLine::of(DAEMON).whole);
    let mut spawn = Spawn { after: AFTER, group: OWNER.pid, last_word, owner, ..Spawn::default() };
    change(&mut spawn);
    Slot { spawn: Some(spawn.into()), ..Slot::starting(Instant(0), 1, Charge::Interactive, None) }
}

fn children(slots: &[Slot], seen: &[Seen], now: u64, is_visible: bool) -> Vec<Option<Child>> {
    let shell = orphan(SHELL, 0, OTHER)
        .with(|row| (row.process.start, row.parent, row.group) = (OWNER.start, 2, SHELL));
    let table: Vec<_> = seen.iter().chain([&shell]).map(|it| it.0).collect();
    let command_of = |pid| seen.iter().find(|it| it.0.process.pid == pid)?.1.map(CommandLine::of);
    let Orphans::Found(orphans) = Orphans::among(&table, OWNER, AFTER, (AFTER + now, SECOND), command_of)
    else {
        unreachable!()
    };
    assign(slots, &orphans, is_visible)
}

fn pids(slots: &[Slot], seen: &[Seen]) -> Vec<Option<u32>> {
    children(slots, seen, 0, true).into_iter().map(|child| Some(child?.pid)).collect()
}

fn is_taken(slot: Slot, seen: Seen) -> bool {
    pids(&[slot], &[seen])[0].is_some()
}

fn plain() -> Slot {
    spawn(|_| ())
}

#[test]
fn the_last_word_outlasts_interpreters_wrappers_and_shells() {
    let word = |bytes: &[u8]| CommandLine::of(bytes).last_word;
    assert_eq!(word(b"/bin/sh\0/usr/bin/job\0"), word(b"job"));
    assert_eq!(word(b"exec ffmpeg -i 'in/a film.mkv'\n"), word(b"ffmpeg\0-i\0in/a film.mkv\0"));
    assert_ne!(word(b"sleep 20"), word(b"sleep 30"));
}

#[test]
fn the_same_command_is_taken_for_a_minute_and_another_for_a_second() {
    let taken = |command, delays: [u64; 2]| delays.map(|delay| is_taken(plain(), orphan(30, delay, command)));
    assert_eq!(taken(PROGRAM, [60 * SECOND, 60 * SECOND + 1]), [true, false]);
    assert_eq!(taken(OTHER, [SECOND, SECOND + 1]), [true, false]);
    assert!(!is_taken(spawn(|it| it.after += 1), orphan(30, 0, PROGRAM)));
    assert!(is_taken(plain(), Seen(orphan(30, 0, OTHER).0, None)));
}

#[test]
fn a_process_whose_parent_is_younger_than_the_owner_is_that_parents() {
    let restarted = orphan(25, 0, DAEMON).with(|row| row.process.start = OWNER.start + 1);
    assert_eq!(pids(&[plain()], &[restarted, orphan(30, 0, PROGRAM).with(|row| row.parent = 25)]), [None]);
    assert!(is_taken(
        plain(),
        orphan(30, 5 * SECOND, OTHER).in_group(SHELL).with(|row| row.parent = OWNER.pid)
    ));
}

#[test]
fn a_child_is_in_the_group_that_it_was_born_in_or_leads_one() {
    assert!(!is_taken(plain(), orphan(30, 0, PROGRAM).in_group(SHELL)));
    assert!(is_taken(plain(), orphan(30, 0, PROGRAM).in_group(30)));
    assert!(!is_taken(plain(), orphan(30, 0, OTHER).in_group(30)));
    assert!(is_taken(spawn(|it| it.leads = true), orphan(30, 0, OTHER).in_group(30)));
    assert!(!is_taken(spawn(|it| it.leads = true), orphan(30, 0, OTHER).in_group(SHELL)));
}

#[test]
fn the_next_command_of_the_script_that_started_the_owner_is_no_child_unless_the_script_takes_orphans() {
    let in_script = || spawn(|it| it.group = SHELL);
    let next = orphan(30, 0, OTHER).in_group(SHELL);
    let started_at = |start| orphan(29, 0, OTHER).with(|row| row.process.start = start);
    let is_taken_beside = |other| pids(&[in_script()], &[next, other]) == [Some(30)];
    assert!(!is_taken(in_script(), next));
    assert!(is_taken(in_script(), orphan(30, 0, PROGRAM).in_group(SHELL)));
    assert_eq!(
        [OWNER.start - 1, OWNER.start, AFTER].map(|it| is_taken_beside(started_at(it))),
        [false, true, false]
    );
    assert!(!is_taken_beside(started_at(OWNER.start).with(|row| row.process = OWNER)));
    assert!(!is_taken_beside(started_at(OWNER.start).with(|row| row.parent = 2)));
    let init = started_at(0).in_group(SHELL).with(|row| row.process.pid = 1);
    assert_eq!(pids(&[in_script()], &[next.with(|row| row.parent = 1), init]), [Some(30)]);
}

#[test]
fn a_followed_group_is_found_by_a_member_and_is_never_the_owners() {
    let group_of = |slot, seen| children(&[slot], &[seen], 0, true)[0].map(|child| child.group);
    let (follows, member) = (|| spawn(|it| it.follows = true), orphan(31, 0, OTHER));
    assert_eq!(group_of(follows(), member.in_group(30)), Some(Some(30)));
    assert_eq!(group_of(follows(), member), Some(None));
    assert_eq!(group_of(follows(), member.in_group(SHELL)), None);
    assert_eq!(group_of(follows(), member.in_group(0)), None);
    assert_eq!(group_of(plain(), member.in_group(30)), None);
    assert_eq!(group_of(plain(), orphan(30, 0, PROGRAM).in_group(30)), Some(None));
}

#[test]
fn a_daemon_that_is_started_again_is_no_child_but_a_new_fork_may_be() {
    let (restarted, late) = (orphan(30, 1, DAEMON), 5 * SECOND);
    let fork = orphan(30, late, DAEMON).with(|row| row.is_fork = true);
    let is_taken_at = |now, seen| children(&[plain()], &[seen], late + now, true)[0].is_some();
    assert!(!is_taken(plain(), restarted));
    assert_eq!([10 * SECOND - 1, 10 * SECOND].map(|now| is_taken_at(now, fork)), [true, false]);
    assert!(is_taken_at(0, orphan(30, late, b"")));
    assert!(!is_taken_at(0, fork.in_group(SHELL)));
    assert!(!is_taken_at(0, orphan(30, late, OTHER).with(|row| row.is_fork = true)));
    let of_itself = || spawn(|it| it.last_word = CommandLine::of(DAEMON).last_word);
    assert!(is_taken(of_itself(), restarted) && !is_taken(of_itself(), orphan(30, late, DAEMON)));
}

#[test]
fn each_process_keeps_one_slot_and_the_likeliest_is_taken_first() {
    let tied = Slot { spawn: None, child: Some(Child { pid: 29, start: AFTER, group: None }), ..plain() };
    let seen = [orphan(29, 0, PROGRAM), orphan(30, 0, OTHER), orphan(31, 1, PROGRAM)];
    assert_eq!(pids(&[tied.clone(), plain()], &seen), [None, Some(31)]);
    assert_eq!(pids(&[tied, plain(), plain(), plain()], &seen), [None, Some(31), Some(30), None]);
}

#[test]
fn a_likelier_child_does_not_take_the_only_slot_that_an_earlier_one_could_keep() {
    let (early, late) = (plain(), spawn(|it| it.after = AFTER + 2));
    let seen = [orphan(30, 0, OTHER), orphan(31, 2, PROGRAM)];
    assert_eq!(pids(&[early.clone(), late.clone()], &seen), [Some(30), Some(31)]);
    assert_eq!(pids(&[late, early], &seen), [Some(31), Some(30)]);
}

#[test]
fn from_another_namespace_only_the_command_counts() {
    let is_taken = |seen| children(&[plain()], &[seen], 0, false)[0].is_some();
    assert!(is_taken(orphan(30, 0, PROGRAM).in_group(SHELL)));
    assert!(!is_taken(orphan(30, 0, OTHER).with(|row| row.parent = OWNER.pid)));
}

#[test]
fn a_fork_that_has_a_gate_is_a_worker() {
    let rows = [(30, true), (31, true), (32, false)]
        .map(|(pid, it)| orphan(pid, 0, DAEMON).with(|row| row.is_fork = it).0);
    let found = |rows: &[Row]| Orphans::among(rows, OWNER, AFTER, (AFTER, SECOND), |_| None);
    assert_eq!(found(&rows).without_workers(&[rows[0].process, rows[2].process]), found(&rows[1..]));
}
