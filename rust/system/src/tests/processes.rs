use std::path::Path;

use spawngate_protocol::{Group, Instant, Process};

use super::eventually;
use super::helper::Helper;
use crate::{Clock, Processes, Storage, System};

#[test]
fn others_see_a_process_as_it_sees_itself() {
    let (host, mut helper) = (System::current(), Helper::start());
    let process = helper.process();
    assert_eq!(process.pid, helper.pid());
    assert!(process.start >= host.identity().process.start && host.identity().process.start > 0);
    let seen = host.inspect(process.pid).unwrap();
    assert_eq!((seen.start, seen.stopped), (process.start, false));
    assert!(!host.was_reaped(process.pid));
}

#[test]
fn processes_agree_on_the_boot_and_the_machine() {
    let host = System::current();
    let theirs: (String, String, u64) = Helper::start().order("machine", Path::new(""));
    assert_eq!(theirs, (host.identity().boot.clone(), host.machine_id(), host.identity().namespace));
    assert!(!theirs.0.is_empty() && !theirs.1.is_empty());
}

#[test]
fn processes_share_a_clock_that_counts_nanoseconds() {
    let (host, mut helper) = (System::current(), Helper::start());
    let (outer, before) = (std::time::Instant::now(), host.instant());
    let theirs: Instant = helper.order("instant", Path::new(""));
    assert!(before <= theirs && theirs <= host.instant());
    eventually(|| host.instant().since(before).as_millis() >= 400);
    assert!(outer.elapsed().as_millis() >= 40);
}

#[test]
fn a_process_has_ended_before_it_is_reaped() {
    let (host, mut helper) = (System::current(), Helper::start());
    let process = helper.process();
    helper.kill();
    assert_eq!(host.find(process), None);
    assert!(!host.is_running_child(process.pid));
    // Asking has left the exit status for the parent.
    assert!(!helper.child.wait().unwrap().success());
    assert!(host.was_reaped(process.pid));
}

#[test]
fn a_reused_pid_is_not_the_process_that_had_it() {
    let (host, mut helper) = (System::current(), Helper::start());
    let process = helper.process();
    assert!(host.find(process).is_some());
    assert_eq!(host.find(Process { start: process.start - 1, ..process }), None);
}

#[test]
fn numbers_that_are_no_pid_name_no_process() {
    let host = System::current();
    // Windows would open this process for any of the three numbers after its pid.
    let alias = cfg!(windows).then(|| std::process::id() + 1);
    for pid in [0, i32::MAX as u32, u32::MAX].into_iter().chain(alias) {
        assert!(host.inspect(pid).is_none() && host.was_reaped(pid) && !host.is_running_child(pid), "{pid}");
    }
}

#[test]
fn a_group_outlasts_its_leader_until_its_last_member_ends() {
    let (host, mut leader) = (System::current(), Helper::start());
    let group = Group { first: leader.process(), id: host.group_of(leader.pid()).unwrap() };
    assert_ne!(Some(group.id), host.group_of(std::process::id()));
    let member: u32 = leader.order("spawn", Path::new(""));
    leader.kill();
    assert_eq!(host.search_group(group), Some(member));
    assert!(
        host.is_member(member, group) && !host.is_member(leader.pid(), group) && !host.has_vanished(group)
    );
    leader.hang_up();
    eventually(|| !host.is_member(member, group));
    assert_eq!(host.search_group(group), None);
}

#[test]
#[cfg(unix)] // Windows stops only threads.
fn a_stopped_process_is_seen_as_such() {
    use nix::sys::signal::{Signal, kill};
    let (host, helper) = (System::current(), Helper::start());
    kill(nix::unistd::Pid::from_raw(helper.pid() as i32), Signal::SIGSTOP).unwrap();
    eventually(|| host.inspect(helper.pid()).unwrap().stopped);
}
