//! The watcher of macOS on a simulated kqueue, which the program closes. Its descriptors for directories are real.

#[expect(dead_code, reason = "these tests need only some of it")]
#[path = "../macos/watcher.rs"]
mod watcher;

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use self::kqueue::KERNEL;
use self::watcher::{Watch, Watcher};
use super::{LONG, Place};
use crate::Events;

mod kqueue {
    use std::cell::RefCell;
    use std::fs::File;
    use std::os::fd::{BorrowedFd, OwnedFd};
    use std::path::Path;
    use std::time::Duration;

    use crate::Events;

    /// It has one number for a kqueue.
    #[derive(Default)]
    pub struct Kernel {
        pub opened: u32,
        pub is_closed: bool,
        pub pids: Vec<u32>,
        pub is_woken: bool,
        pub slept: Duration,
    }

    thread_local!(pub static KERNEL: RefCell<Kernel> = RefCell::default());

    pub struct Queue(u32);

    impl Queue {
        pub fn open() -> Option<Self> {
            KERNEL.set(Kernel { opened: KERNEL.with_borrow(|it| it.opened) + 1, ..Kernel::default() });
            Some(Self(KERNEL.with_borrow(|it| it.opened)))
        }

        pub fn is_intact(&self) -> bool {
            KERNEL.with_borrow(|it| it.opened == self.0 && !it.is_closed)
        }

        pub fn wake(&self) {
            self.with(|it| it.is_woken = true);
        }

        pub fn take_events(&self, longest: Duration) -> Events {
            let asked = self.with(|it| std::mem::take(&mut it.is_woken));
            self.with(|it| it.slept += if asked { Duration::ZERO } else { longest });
            Events { asked, ..Events::default() }
        }

        pub fn add_process(&self, pid: u32) -> Option<()> {
            self.with(|it| it.pids.push(pid));
            Some(())
        }

        pub fn remove_process(&self, pid: u32) {
            self.with(|it| it.pids.retain(|watched| *watched != pid));
        }

        pub fn add_directory(&self, path: &Path) -> Option<OwnedFd> {
            File::open(path).ok().map(OwnedFd::from)
        }

        pub fn add_fifo(&self, _: BorrowedFd<'_>) -> Option<()> {
            Some(())
        }

        fn with<T>(&self, act: impl FnOnce(&mut Kernel) -> T) -> T {
            assert!(self.is_intact(), "its number may be one of the program's by now");
            KERNEL.with_borrow_mut(act)
        }
    }
}

/// One round of the keeper.
fn turn(watcher: &Watcher) -> Events {
    assert!(watcher.open());
    let events = watcher.drain();
    watcher.sleep(LONG);
    events
}

#[test]
fn the_keeper_watches_anew_and_sleeps_again() {
    let watcher = Arc::<Watcher>::default();
    assert_eq!(turn(&watcher), Events::default());
    let lost = watcher.watch_process(7).unwrap();
    KERNEL.with_borrow_mut(|it| it.is_closed = true);
    watcher.wake();
    watcher.sleep(Duration::ZERO);
    assert_eq!(turn(&watcher), Events::ANY);
    let _again = watcher.watch_process(7).unwrap();
    drop(lost);
    assert_eq!(turn(&watcher), Events::default());
    assert_eq!(KERNEL.with_borrow(|it| (it.opened, it.pids.clone(), it.slept)), (2, vec![7], 2 * LONG));
    watcher.wake();
    assert_eq!(turn(&watcher), Events { asked: true, ..Events::default() });
}

#[test]
fn the_number_of_a_directory_that_the_program_has_reused_is_left_to_it() {
    let (watcher, place) = (Arc::<Watcher>::default(), Place::new());
    turn(&watcher);
    let watch = watcher.watch_directory(place.open().path()).unwrap();
    let Watch::Directory { _open: directory } = &watch else { unreachable!() };
    let programs = File::open("/dev/null").unwrap();
    // SAFETY: from here on the number is the program's, which is the point.
    let reused =
        unsafe { OwnedFd::from_raw_fd(nix::libc::dup2(programs.as_raw_fd(), directory.as_raw_fd())) };
    assert_eq!([turn(&watcher), turn(&watcher)], [Events::ANY, Events::default()]);
    drop(watch);
    assert!(reused.try_clone().is_ok());
}
