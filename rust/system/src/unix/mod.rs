//! What Linux and macOS have in common.

mod descriptor;
#[cfg_attr(target_os = "linux", path = "files_linux.rs")]
#[cfg_attr(target_os = "macos", path = "files_macos.rs")]
mod files;
mod folder;
mod groups;
mod helper;
mod interruption;
#[cfg(target_os = "linux")]
mod isolation;
mod pin;
mod pipe;
mod places;
mod private;
mod process;
mod program;
mod stat;
mod token_fifo;
mod user;
mod wake_fifo;

pub use std::fs::{remove_file, rename};

pub use self::descriptor::Descriptor;
pub use self::folder::Folder;
pub use self::groups::{ProcessTable, has_vanished, is_member, search_group};
pub use self::helper::leave_helper;
pub use self::interruption::Interruption;
pub use self::pipe::Pipe;
pub use self::places::{
    KeptFile, create_private_file, default_location, keep_file, open_to_append, open_to_read, orca_location,
    saved_root, sync_folder,
};
pub use self::private::create_own_folders;
pub use self::process::{count_forks, forks, group_of, is_running_child, was_reaped, with_signals_blocked};
pub use self::program::{Launcher, arguments};
pub use self::token_fifo::TokenFifo;
pub use self::wake_fifo::WakeFifo;
