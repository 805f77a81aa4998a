use std::sync::Arc;

use super::directory::publish;
use super::helper::Helper;
use super::{LONG, Place};
use crate::os::Watcher;
use crate::{Directory, Events};

/// One of its own, since other tests wake that of the process.
fn watcher() -> Arc<Watcher> {
    let watcher = Arc::<Watcher>::default();
    assert!(watcher.open());
    watcher
}

/// Sleeps as the keeper does, and must be woken.
fn next_events(watcher: &Watcher) -> (bool, bool) {
    let began = std::time::Instant::now();
    watcher.sleep(LONG);
    assert!(began.elapsed() < LONG, "the sleep was not ended");
    drain(watcher)
}

fn drain(watcher: &Watcher) -> (bool, bool) {
    let Events { exit, change, .. } = watcher.drain();
    (exit, change)
}

const NOTHING: (bool, bool) = (false, false);
const EXIT: (bool, bool) = (true, false);
const CHANGE: (bool, bool) = (false, true);

#[test]
fn a_wake_up_is_heard_once() {
    let watcher = watcher();
    assert_eq!(drain(&watcher), NOTHING);
    watcher.wake();
    watcher.wake();
    watcher.sleep(LONG);
    assert_eq!(
        [watcher.drain(), watcher.drain()],
        [Events { asked: true, ..Events::default() }, Events::default()]
    );
}

#[test]
fn an_exit_is_heard_once_by_a_sleep_that_began_before_the_watch() {
    let watcher = watcher();
    let sleeper = watcher.clone();
    let sleep = std::thread::spawn(move || next_events(&sleeper));
    let mut helper = Helper::start();
    helper.process();
    let [dropped, _kept] = [(); 2].map(|()| watcher.watch_process(helper.pid()).unwrap());
    drop(dropped);
    helper.kill();
    assert_eq!([sleep.join().unwrap(), drain(&watcher)], [EXIT, NOTHING]);
}

#[test]
fn a_publication_and_a_removal_are_heard() {
    let (watcher, place) = (watcher(), Place::new());
    let folder = place.open();
    folder.create_folder("drafts").unwrap();
    let spare = folder.create("drafts/next", false).unwrap();
    let _watch = watcher.watch_directory(folder.path()).unwrap();
    assert_eq!(drain(&watcher), NOTHING);
    folder.publish(spare, b"", "drafts/next", "entry").unwrap();
    assert_eq!(next_events(&watcher), CHANGE);
    super::eventually(|| drain(&watcher) == NOTHING);
    folder.remove("entry").unwrap();
    assert_eq!(next_events(&watcher), CHANGE);
}

#[test]
fn a_dropped_watch_is_silent() {
    let (watcher, place, mut helper) = (watcher(), Place::new(), Helper::start());
    let folder = place.open();
    drop([watcher.watch_directory(folder.path()).unwrap(), watcher.watch_process(helper.pid()).unwrap()]);
    // inotify announces the end of a watch.
    drain(&watcher);
    publish(&folder, "entry", b"").unwrap();
    helper.kill();
    assert_eq!(drain(&watcher), NOTHING);
}

#[test]
fn watches_run_out_and_come_back() {
    let (watcher, pid) = (watcher(), std::process::id());
    let watches: Vec<_> = (0..100).map_while(|_| watcher.watch_process(pid)).collect();
    assert!(watches.len() >= 48);
    watcher.wake();
    watcher.sleep(LONG);
    assert_eq!(watcher.drain(), Events { asked: true, ..Events::default() });
    drop(watches);
    assert!(watcher.watch_process(pid).is_some());
    watcher.close();
    assert!(watcher.watch_process(pid).is_none());
}
