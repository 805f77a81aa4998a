//! Gates on the real machine, with the real keeper. These run on every platform, also where Python's tests cannot.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, fs, io, task, thread};

use spawngate::{
    Blocking, Error, GateHandle, LogRecords, Options, Origin, Outcome, RequestHandle, Settings, SlotId, Tie,
    Waker,
};
use spawngate_protocol::{OnLedgerError, RequestOptions};
use spawngate_system::{Clock, System, WakeEvent};
use tempfile::TempDir;

type Gate = spawngate::Gate<System>;

const ROLE: &str = "SPAWNGATE_TEST_ROLE";
const PLACE: &str = "SPAWNGATE_TEST_PLACE";
/// For a hang. It measures nothing.
const LONG: Duration = Duration::from_secs(20);

fn settings(place: &Path, limit: u32) -> Settings {
    let options = Options {
        limit: Some(limit),
        directory: Some(place.join("ledger")),
        on_ledger_error: OnLedgerError::Raise,
        ..Options::new("pool")
    };
    let resolved =
        Settings::resolve(System::current(), options, &mut LogRecords::default()).expect("valid options");
    Settings { saved_root: Some(place.join("saved")), ..resolved }
}

fn join(place: &Path, limit: u32) -> Gate {
    Gate::join(spawngate::keeper(), &settings(place, limit), Origin::New, |_| ()).expect("no plain entry")
}

fn ask(gate: &Gate) -> Result<SlotId, Error> {
    let mut pending =
        gate.request(RequestOptions::default(), gate.host().instant(), None, task::Waker::noop().clone());
    loop {
        match gate.attempt(&Blocking, &mut pending, None)? {
            Outcome::Granted(slot, _) => return Ok(slot),
            Outcome::Retry(pause) => thread::sleep(pause),
            other => panic!("{other:?}"),
        }
    }
}

/// `None` at a full cap.
fn acquire(gate: &Gate) -> Option<SlotId> {
    ask(gate).inspect_err(|error| assert!(matches!(error, Error::Refused(_)), "{error}")).ok()
}

fn files(place: &Path) -> Vec<PathBuf> {
    let paths =
        fs::read_dir(place.join("ledger/pool")).expect("a ledger").flatten().map(|found| found.path());
    paths.filter(|path| path.is_file()).collect()
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONG, "the condition never came true");
        thread::sleep(Duration::from_millis(2));
    }
}

/// This test program again, which runs until its input ends. So do its children, which share that input.
struct Helper(Child);

impl Helper {
    fn start(role: &str, place: &Path) -> Self {
        let mut command = helper_command(role);
        let mut child =
            command.env(PLACE, place).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("a helper");
        let said = BufReader::new(child.stderr.as_mut().expect("a pipe")).lines().next();
        assert_eq!(said.and_then(Result::ok).as_deref(), Some("ready"));
        Self(child)
    }

    /// Its children run on until the helper is dropped.
    fn kill(&mut self) {
        let input = self.0.stdin.take();
        self.0.kill().and_then(|()| self.0.wait()).expect("our own child");
        self.0.stdin = input;
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
    }
}

fn helper_command(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().expect("this program"));
    command.args(["serve", "--exact", "--ignored", "--nocapture"]).env(ROLE, role).stdout(Stdio::null());
    command
}

#[test]
#[ignore = "the other tests start it as a process"]
fn serve() {
    let (Ok(role), Some(place)) = (env::var(ROLE), env::var_os(PLACE)) else { return };
    let gate = (role != "sleep").then(|| join(place.as_ref(), 2));
    if let Some((gate, slot)) =
        gate.as_ref().map(|gate| (gate, acquire(gate).unwrap())).filter(|_| role == "spawn")
    {
        let pid = helper_command("sleep").stderr(Stdio::null()).spawn().map(|child| child.id()).unwrap();
        gate.tie(&Blocking, slot, pid, Tie::default()).unwrap();
    }
    eprintln!("ready");
    let _ = io::stdin().read(&mut [0]);
}

#[test]
fn two_gates_share_a_cap_and_leave_nothing_behind() {
    let place = TempDir::new().unwrap();
    let (one, other) = (join(place.path(), 2), join(place.path(), 2));
    let slot = acquire(&one).unwrap();
    assert!(acquire(&other).is_some());
    assert_eq!((acquire(&one), acquire(&other)), (None, None));
    one.release(&Blocking, slot);
    assert!(acquire(&other).is_some());
    one.close();
    other.close();
    assert_eq!(fs::read_dir(place.path().join("ledger/pool")).unwrap().count(), 0);
}

#[test]
fn racing_gates_never_exceed_the_cap() {
    let (place, held, grants) = (TempDir::new().unwrap(), AtomicU32::new(0), AtomicU32::new(0));
    let race = || {
        let gate = join(place.path(), 2);
        for _ in 0..40 {
            let Some(slot) = acquire(&gate) else { continue };
            assert!(held.fetch_add(1, SeqCst) < 2);
            gate.started(&Blocking, slot);
            grants.fetch_add(1, SeqCst);
            held.fetch_sub(1, SeqCst);
            gate.release(&Blocking, slot);
        }
        gate.close();
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(race)));
    assert!(grants.into_inner() >= 2);
    assert_eq!(files(place.path()).len(), 0);
}

#[test]
fn a_killed_owner_loses_its_slots_and_its_files() {
    let place = TempDir::new().unwrap();
    let (mut helper, gate) = (Helper::start("hold", place.path()), join(place.path(), 1));
    assert_eq!((acquire(&gate), files(place.path()).len()), (None, 4));
    helper.kill();
    assert!(acquire(&gate).is_some());
    assert_eq!(files(place.path()).len(), 2);
    gate.close();
}

#[test]
fn the_child_of_a_killed_owner_counts_until_it_ends() {
    let place = TempDir::new().unwrap();
    let (mut helper, gate) = (Helper::start("spawn", place.path()), join(place.path(), 1));
    helper.kill();
    assert_eq!(acquire(&gate), None);
    drop(helper);
    eventually(|| acquire(&gate).is_some());
    gate.close();
}

#[test]
fn the_keeper_frees_the_slot_of_a_child_that_has_ended_and_wakes_a_waiter() {
    let place = TempDir::new().unwrap();
    let (mut child, holder) = (Helper::start("sleep", place.path()), join(place.path(), 1));
    holder.tie(&Blocking, acquire(&holder).unwrap(), child.0.id(), Tie::default()).unwrap();
    let handle = GateHandle::new(settings(place.path(), 1), |_| ());
    let request = RequestHandle::new(RequestOptions { wait: Some(true), ..RequestOptions::default() }, None);
    let attempt = || request.attempt(handle.join().unwrap(), &Blocking, None).unwrap();
    assert!(matches!(attempt(), Outcome::Wait(..)));
    let waker = Waker::new(WakeEvent::for_thread());
    request.wake_through(&waker, 7);
    child.0.kill().unwrap();
    assert!(waker.wait(LONG));
    assert_eq!(waker.take(), [7]);
    assert!(matches!(attempt(), Outcome::Granted(..)));
    handle.close();
    holder.close();
}

#[test]
fn a_gate_puts_back_the_files_that_a_cleaner_removed() {
    let place = TempDir::new().unwrap();
    let (gate, other) = (join(place.path(), 2), || join(place.path(), 2));
    acquire(&gate).unwrap();
    files(place.path()).iter().for_each(|path| fs::remove_file(path).unwrap());
    acquire(&gate).unwrap();
    let other = other();
    assert_eq!(acquire(&other), None);
    [gate, other].iter().for_each(Gate::close);
}

/// As a virus scanner does.
#[test]
#[cfg(windows)]
fn an_entry_that_another_program_has_open_is_waited_for_and_never_passed_over() {
    use std::os::windows::fs::OpenOptionsExt;
    let place = TempDir::new().unwrap();
    let gate = join(place.path(), 1);
    let entry =
        files(place.path()).into_iter().find(|path| path.extension().is_some_and(|it| it == "held")).unwrap();
    let seize = || fs::File::options().read(true).share_mode(0).open(&entry).unwrap();
    let seized = seize();
    assert!(matches!(ask(&gate), Err(Error::Ledger(_))));
    drop(seized);
    gate.release(&Blocking, acquire(&gate).unwrap());

    let seized = seize();
    thread::scope(|scope| {
        scope.spawn(|| (thread::sleep(Duration::from_millis(30)), drop(seized)));
        assert!(acquire(&gate).is_some());
    });
    let other = join(place.path(), 1);
    assert_eq!(acquire(&other), None);
    [gate, other].iter().for_each(Gate::close);
}
