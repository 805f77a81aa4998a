use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic under a lock must not make every later call panic too, in a daemon that could have gone on.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
