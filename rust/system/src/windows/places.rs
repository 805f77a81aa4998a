//! Where things are kept by default, and the small files that are kept outside a ledger.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::{env, io};

use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ};
use windows_sys::Win32::UI::Shell::GetUserProfileDirectoryW;

use super::access;
use super::calls::{before_nul, check};
use super::retries::{Act, waiting};
use crate::seam::Location;

/// No program closes handles that it did not open.
pub type KeptFile = File;

pub fn keep_file(file: File) -> io::Result<KeptFile> {
    Ok(file)
}

pub fn default_location(folder: &str) -> Location {
    Location::new(user_temp().join("spawngate"), false, folder)
}

/// Orca asks Node for the temp folder, and Node reads these variables in this order.
pub fn orca_location() -> Location {
    let named = ["TEMP", "TMP"].into_iter().filter_map(env::var_os).find(|path| !path.is_empty());
    let base = named.map_or_else(user_temp, PathBuf::from);
    Location::new(base, true, "orca-daemon-host-terminals")
}

pub fn saved_root() -> Option<PathBuf> {
    Some(local_data()?.join("spawngate"))
}

fn user_temp() -> PathBuf {
    local_data().map_or_else(env::temp_dir, |data| data.join("Temp"))
}

/// By the process's token, since services, scheduled tasks and shells each have their own idea of `TEMP`, and even
/// the known folders follow `USERPROFILE`.
fn local_data() -> Option<PathBuf> {
    let (token, mut text) = (access::token().ok()?, [0u16; 1024]);
    let mut length = text.len() as u32;
    // SAFETY: the token is open, and the system writes at most `length` characters to `text`.
    check(unsafe { GetUserProfileDirectoryW(token.as_raw_handle(), text.as_mut_ptr(), &mut length) }).ok()?;
    Some(PathBuf::from(OsString::from_wide(before_nul(&text))).join(r"AppData\Local"))
}

/// It takes the access list of its folder.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// Windows documents no way to flush a directory.
pub fn sync_folder(_path: &Path) -> io::Result<()> {
    Ok(())
}

pub fn open_to_read(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// One writer at a time. No page says that two appends cannot land in the same place, and under Wine they do.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).append(true).create(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE);
    waiting(Act::Write, path, |path| options.open(path))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    waiting(Act::Write, to, |to| fs::rename(from, to))
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    waiting(Act::Remove, path, |path| fs::remove_file(path))
}
