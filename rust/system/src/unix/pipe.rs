//! A pipe that is only ever empty or not, for an event loop to poll.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::{read, write};

use super::descriptor::Descriptor;

pub struct Pipe {
    reader: Descriptor,
    writer: Descriptor,
}

impl Pipe {
    pub fn open() -> Option<Self> {
        let (reader, writer) = io::pipe().ok()?;
        let keep = |end: OwnedFd| {
            fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).ok()?;
            Descriptor::new(end).ok()
        };
        Some(Self { reader: keep(reader.into())?, writer: keep(writer.into())? })
    }

    pub fn readable_end(&self) -> i32 {
        self.reader.as_raw_fd()
    }

    pub fn fill(&self) {
        // Without a reader, a write would raise SIGPIPE. It fails only when the pipe is full, which will do.
        if self.reader.is_intact() && self.writer.is_intact() {
            let _ = write(&self.writer, &[1]);
        }
    }

    /// What is left after a flood wakes the loop again.
    pub fn empty(&self) {
        if self.reader.is_intact() {
            let _ = read(&self.reader, &mut [0; 1024]);
        }
    }
}
