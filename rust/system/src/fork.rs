//! All that a fork does to our state.
//!
//! A child has a copy of its parent's memory and only the thread that forked. A lock that any other thread held
//! stays held for ever, and what it guards may be half changed. So a child uses none of its parent's state: it makes
//! its own in a [`PerProcess`], and takes from the parent's only what is [`Inheritable`].

use std::marker::PhantomData;
#[cfg(not(target_os = "linux"))]
use std::process::id as own_pid;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

use crate::family;
#[cfg(target_os = "linux")]
use crate::os::own_pid;

/// Tells this process from the one that it was forked from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    pid: u32,
    /// A child in a new pid namespace can have its parent's pid.
    forks: u32,
}

impl Epoch {
    pub fn current() -> Self {
        Self { pid: own_pid(), forks: family::forks() }
    }
}

/// A value that each process makes once for itself. A child leaks its parent's, since dropping that would close
/// descriptors whose numbers the child may have reused.
pub struct PerProcess<T> {
    current: AtomicPtr<Generation<T>>,
    owns: PhantomData<OnceLock<T>>,
}

struct Generation<T> {
    epoch: Epoch,
    value: OnceLock<T>,
    parent: *const Generation<T>,
}

impl<T> PerProcess<T> {
    pub const fn empty() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// `None` until this process has made its value.
    pub fn get(&self) -> Option<&T> {
        self.generation(self.current.load(Ordering::Acquire))
            .filter(|it| it.epoch == Epoch::current())?
            .value
            .get()
    }

    /// `make` is given the value of the nearest ancestor that had one. Threads that come meanwhile wait for it.
    pub fn get_or_make(&self, make: impl FnOnce(Option<&T>) -> T) -> &T {
        let own = self.own_generation();
        own.value.get_or_init(|| {
            let mut ancestors = std::iter::successors(Some(own), |it| self.generation(it.parent)).skip(1);
            make(ancestors.find_map(|ancestor| ancestor.value.get()))
        })
    }

    fn own_generation(&self) -> &Generation<T> {
        family::count_forks();
        #[cfg(target_os = "linux")]
        crate::os::remember_pid();
        let epoch = Epoch::current();
        loop {
            let parent = self.current.load(Ordering::Acquire);
            if let Some(own) = self.generation(parent).filter(|it| it.epoch == epoch) {
                return own;
            }
            let made = Box::into_raw(Box::new(Generation { epoch, value: OnceLock::new(), parent }));
            if self.current.compare_exchange(parent, made, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: `made` came from `Box::into_raw` above, and was never shared.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }

    fn generation(&self, stored: *const Generation<T>) -> Option<&Generation<T>> {
        // SAFETY: every caller passes null or a generation of `self`, which is freed only when `self` is dropped.
        unsafe { stored.as_ref() }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        if self.generation(current).is_some_and(|it| it.epoch == Epoch::current()) {
            // SAFETY: it came from `Box::into_raw`, and `&mut self` proves that nothing borrows it.
            drop(unsafe { Box::from_raw(current) });
        }
    }
}

/// A value that a forked child can read whatever its parent was doing. There are two copies, which its one writer
/// changes in turn, so a fork finds at most one of them locked.
#[derive(Default)]
pub struct Inheritable<T>([RwLock<T>; 2]);

impl<T: Clone> Inheritable<T> {
    pub fn set(&self, value: &T) {
        for copy in &self.0 {
            copy.write().unwrap_or_else(PoisonError::into_inner).clone_from(value);
        }
    }

    /// For the child.
    pub fn inherit(&self) -> Option<T> {
        self.0.iter().find_map(|copy| Some(copy.try_read().ok()?.clone()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;
    use std::thread;

    use super::*;

    #[test]
    fn threads_that_race_share_one_value() {
        let (value, made) = (PerProcess::empty(), AtomicU32::new(0));
        let make = |_: Option<&u32>| {
            thread::sleep(std::time::Duration::from_millis(20));
            made.fetch_add(1, Ordering::SeqCst)
        };
        thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(*value.get_or_make(make), 0)))
        });
        assert_eq!((value.get(), made.into_inner()), (Some(&0), 1));
    }

    #[test]
    fn a_value_is_inherited_whichever_copy_was_being_written() {
        let value = Inheritable::default();
        value.set(&7);
        for copy in &value.0 {
            let _writing = copy.write();
            assert_eq!(value.inherit(), Some(7));
        }
    }
}
