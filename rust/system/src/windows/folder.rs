//! An open ledger, reached by its path: a handle would keep a deleted directory's name from being used again.

use std::fs::{self, File, FileTimes, OpenOptions};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use spawngate_protocol::Lock;
use windows_sys::Win32::Foundation::{
    ERROR_COMMITMENT_LIMIT, ERROR_NO_SYSTEM_RESOURCES, ERROR_NOT_ENOUGH_MEMORY, ERROR_NOT_ENOUGH_QUOTA,
    ERROR_OUTOFMEMORY, ERROR_SHARING_VIOLATION, ERROR_TOO_MANY_OPEN_FILES,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_DELETE,
    FILE_SHARE_READ, FILE_STANDARD_INFO, FILE_WRITE_ATTRIBUTES, FileStandardInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};

use super::absent::WakeFifo;
use super::calls::{check, is_among};
use super::retries::{Act, Retries};
use super::{access, private};
use crate::seam::{Directory, IoError, KEPT_FOR, Location, Notice, Version, not_a_file};

const SHORTAGES: [u32; 6] = [
    ERROR_TOO_MANY_OPEN_FILES,
    ERROR_NOT_ENOUGH_MEMORY,
    ERROR_OUTOFMEMORY,
    ERROR_NO_SYSTEM_RESOURCES,
    ERROR_COMMITMENT_LIMIT,
    ERROR_NOT_ENOUGH_QUOTA,
];

/// A volume, and a file's number on it. A number may be reused, and on ReFS may not be unique, but a gate also notices
/// that its own files are missing.
type FileId = [u32; 3];

pub struct Folder {
    path: PathBuf,
    id: FileId,
    user: String,
    retries: Retries,
}

impl Folder {
    pub fn open(location: &Location, create: bool) -> Result<Self, IoError> {
        let error = |error| IoError::io(&error, location.path());
        let user = access::user().map_err(error)?;
        let (directory, path) = private::open_pool(location, &user, create)?;
        Ok(Self { path, id: id_of(&directory).map_err(error)?, user, retries: Retries::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open_fifo(&self, _: &str) -> Option<WakeFifo> {
        None
    }

    fn retrying<T>(
        &self,
        act: Act,
        name: &str,
        attempt: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.retries.with(act, &self.path.join(name), attempt)
    }
}

impl Directory for Folder {
    type Spare = File;
    /// A listing gives no file numbers, so every entry is read at every scan.
    type Pin = ();
    /// Having it open for writing is the lock: an open that does not share writing fails meanwhile. A handle closes
    /// when its process ends, and is inherited only if that is asked for.
    type Marker = File;

    fn is_current(&self) -> bool {
        private::open_private(&self.path, &self.user)
            .is_ok_and(|found| id_of(&found).is_ok_and(|id| id == self.id))
    }

    /// Changes that are made meanwhile may or may not be seen. That every other name is seen is not documented, and the
    /// cap depends on it.
    fn list(&mut self, mut visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()> {
        for found in fs::read_dir(&self.path)? {
            if !visit(found?.file_name().as_encoded_bytes(), 0) {
                break;
            }
        }
        Ok(())
    }

    fn list_folder(&self, name: &str, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<()> {
        fs::read_dir(self.path.join(name))?
            .flatten()
            .all(|found| visit(found.file_name().as_encoded_bytes()));
        Ok(())
    }

    fn read(&self, name: &str, most: usize, into: &mut Vec<u8>) -> io::Result<Version<()>> {
        // An entry that is being replaced may refuse to be opened, and one that is not read is not counted.
        self.retrying(Act::Read, name, |path| {
            let mut file = open_file(path, File::options().read(true))?;
            let size = size_of_file(&file)?;
            into.resize(size.min(most as u64) as usize, 0);
            file.read_exact(into).map(|()| Version { size, pinned: None })
        })
    }

    fn is_shortage(os_error: Option<i32>) -> bool {
        os_error.is_some_and(|code| SHORTAGES.contains(&(code as u32)))
    }

    fn create(&self, name: &str, _may_outlive: bool) -> io::Result<File> {
        self.retrying(Act::Write, name, |path| File::create_new(path))
    }

    /// std asks for POSIX semantics, by which an open file can be replaced and later opens find the new one. That no
    /// open fails in between is not documented, so readers try again.
    fn publish(&self, mut spare: File, bytes: &[u8], from: &str, to: &str) -> io::Result<()> {
        spare.write_all(bytes)?;
        // A draft that a cleaner has deleted keeps its name while it is open, so it is closed first. But a scanner
        // opens a file as soon as it is closed. So after a failure the next draft, which is new, is renamed while open.
        let _open = self.retries.is_failing(Act::Write, &self.path.join(to)).then_some(spare);
        self.retrying(Act::Write, to, |to| fs::rename(self.path.join(from), to))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        open_file(&self.path.join(name), File::options().append(true))?.write_all(bytes)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.retrying(Act::Remove, name, |path| fs::remove_file(path))
    }

    fn create_folder(&self, name: &str) -> io::Result<()> {
        self.retrying(Act::CreateFolder, name, |path| access::create_folder_for(&self.user, path))
    }

    fn remove_folder(&self, name: &str) -> io::Result<()> {
        fs::remove_dir(self.path.join(name))
    }

    /// A handle for attributes alone is in nobody's way.
    fn keep_from_cleaners(&self, name: &str) {
        let file = open_file(&self.path.join(name), File::options().access_mode(FILE_WRITE_ATTRIBUTES));
        let _ = file.and_then(|it| it.set_times(FileTimes::new().set_accessed(SystemTime::now() + KEPT_FOR)));
    }

    fn has_fifos(&self) -> bool {
        false
    }

    fn notify(&self, _: &str, _: Notice) {}

    fn has_no_listener(&self, _: &str) -> bool {
        true
    }

    fn hold_marker(&self, name: &str, held: &mut Option<File>) -> io::Result<()> {
        let found = private::open_to_ask(&self.path.join(name), FILE_FLAG_OPEN_REPARSE_POINT);
        let found = found.and_then(|found| id_of(&found)).ok();
        // A deleted marker may keep its name for as long as it is open, so it is closed first.
        held.take_if(|marker| found.is_none() || found != id_of(marker).ok());
        if held.is_none() {
            let open = |path: &Path| open_file(path, File::options().write(true).create(true));
            *held = Some(self.retrying(Act::Write, name, open)?);
        }
        Ok(())
    }

    /// There is no fork here.
    fn share_marker(&self, _: &File) {}

    fn marker_holder(&self, _: &str) -> Option<u32> {
        None
    }

    fn marker_lock(&self, name: &str) -> Lock {
        let no_writers = FILE_SHARE_READ | FILE_SHARE_DELETE;
        match open_file(&self.path.join(name), File::options().read(true).share_mode(no_writers)) {
            Ok(_) => Lock::Abandoned,
            Err(error) if is_among(&error, &[ERROR_SHARING_VIOLATION]) => Lock::Held,
            Err(_) => Lock::Unknown,
        }
    }
}

/// A folder is opened too, so that it can be reported as what it is.
fn open_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Not `File::metadata`, which also asks about the volume, for every entry of every scan.
fn size_of_file(file: &File) -> io::Result<u64> {
    let mut found = FILE_STANDARD_INFO::default();
    let (start, size) = ((&raw mut found).cast(), size_of_val(&found) as u32);
    // SAFETY: the handle is open, and the system writes at most `size` bytes at `start`.
    check(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileStandardInfo, start, size) })?;
    if found.Directory != 0 { Err(not_a_file()) } else { Ok(found.EndOfFile as u64) }
}

fn id_of(file: &File) -> io::Result<FileId> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `found` is what the call fills.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    Ok([found.dwVolumeSerialNumber, found.nFileIndexHigh, found.nFileIndexLow])
}
