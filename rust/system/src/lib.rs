//! The machine. [`Host`] is the one seam through which a gate reaches it, and [`System`] is the real one.
//!
//! Each platform's module is chosen at compile time as `os`, and `family` is what Linux and macOS share.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
mod elsewhere;
mod files;
mod fork;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod mutex;
#[cfg(not(target_os = "linux"))]
mod plain_sensors;
#[cfg(any(test, not(target_os = "linux")))]
mod readings;
mod seam;
mod system;
#[cfg(test)]
mod tests;
mod threads;
#[cfg(unix)]
mod unix;
mod wake_event;
#[cfg(windows)]
mod windows;

pub use self::family::{Interruption, Launcher, arguments};
#[cfg(unix)]
pub use self::family::{TokenFifo, leave_helper};
pub use self::fork::{Epoch, Inheritable, PerProcess};
#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;
pub use self::mutex::lock;
#[cfg(unix)]
pub use self::os::cpu_time;
pub use self::seam::{
    Clock, Directory, Environment, Events, FileKind, Host, IoError, Job, KEPT_FOR, Ledgers, Location, Notice,
    Precision, Processes, Sensors, Storage, Threads, Turn, Version, is_busy,
};
pub use self::system::System;
pub use self::threads::spawn_quietly;
#[cfg(unix)]
use self::unix as family;
pub use self::wake_event::WakeEvent;
#[cfg(windows)]
use self::{windows as family, windows as os};

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("spawngate runs on Linux, macOS and Windows");
