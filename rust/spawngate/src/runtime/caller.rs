/// The thread that calls into a gate. It may hold a lock that the rest of its program needs, such as the GIL.
///
/// Letting go of that lock and winning it back from a busy thread takes milliseconds, and a grant takes
/// microseconds. So the caller keeps it, except around what may take long.
pub trait Caller {
    /// Runs `work` while the rest of the program runs on.
    fn slowly<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T;
}

/// A caller that holds nobody up.
pub struct Blocking;

impl Caller for Blocking {
    fn slowly<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        work()
    }
}
