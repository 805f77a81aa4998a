//! An open ledger, reached through its descriptor.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, FcntlArg, OFlag, fcntl, openat};
use nix::libc;
use nix::sys::stat::{Mode, UtimensatFlags, fchmod, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags, ftruncate, unlinkat};
use spawngate_protocol::Lock;

use super::descriptor::Descriptor;
use super::pin::{Pin, Pinning};
use super::stat::{fstat, stat_at};
use super::wake_fifo::WakeFifo;
use super::{files, private};
use crate::seam::{Directory, IoError, KEPT_FOR, Location, Notice, Version, not_a_file};

const CAREFULLY: OFlag = OFlag::O_NOFOLLOW
    .union(OFlag::O_NONBLOCK)
    .union(OFlag::O_NOCTTY)
    .union(OFlag::O_CLOEXEC)
    .union(files::ANY_SIZE);
const OWNER_ONLY: Mode = Mode::S_IRUSR.union(Mode::S_IWUSR);
const KEPT: Mode = OWNER_ONLY.union(files::KEPT_BY_CLEANER);
/// A marker that has gone unlocked for this long since it was made was left by an owner that died in between.
const LOCKED_WITHIN: Duration = Duration::from_secs(3600);

pub struct Folder {
    fd: Descriptor,
    path: PathBuf,
    pinning: Pinning,
}

impl Folder {
    pub fn open(location: &Location, create: bool) -> Result<Self, IoError> {
        // The base may be removed after it was opened, and before the ledger was created in it.
        let open = || private::open_pool(location, create);
        let fd = open().or_else(|error| if create && error.is_not_found() { open() } else { Err(error) })?;
        let path = location.path();
        // systemd-tmpfiles leaves alone a directory that is locked (tmpfiles.d(5)). Nothing else depends on this.
        // SAFETY: `flock` takes no pointers, and `fd` is open.
        unsafe { libc::flock(fd.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB) };
        let pinning = files::pinning(fd.as_fd());
        Ok(Self { fd: Descriptor::new(fd).map_err(|error| IoError::io(&error, &path))?, path, pinning })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` also under a umask that would keep other gates from writing to it.
    pub fn open_fifo(&self, name: &str) -> Option<WakeFifo> {
        WakeFifo::make(&self.path.join(name));
        WakeFifo::of(self.open_file(name, OFlag::O_RDWR).ok()?)
    }

    fn open_file(&self, name: &str, flags: OFlag) -> io::Result<OwnedFd> {
        self.open_with_mode(name, flags, OWNER_ONLY)
    }

    fn open_with_mode(&self, name: &str, flags: OFlag, mode: Mode) -> io::Result<OwnedFd> {
        openat(&self.fd, name, flags | CAREFULLY, mode).map_err(|errno| match errno {
            Errno::ELOOP | Errno::ENXIO => not_a_file(),
            other => other.into(),
        })
    }

    fn create_file(&self, name: &str, flags: OFlag, mode: Mode) -> io::Result<Descriptor> {
        let fd = self.open_with_mode(name, flags | OFlag::O_CREAT, mode)?;
        let stat = fstat(&fd)?;
        // A umask that takes the owner's bits would hide the file from every other gate.
        if !Mode::from_bits_truncate(stat.st_mode).contains(OWNER_ONLY) {
            fchmod(&fd, mode)?;
        }
        Ok(Descriptor::with_stat(&stat, fd))
    }
}

impl Directory for Folder {
    type Spare = Descriptor;
    type Pin = Pin;
    type Marker = Descriptor;

    fn is_current(&self) -> bool {
        stat_at(AT_FDCWD, &self.path).is_ok_and(|stat| self.fd.is(&stat) && private::is_private(&stat))
            && self.fd.is_intact()
    }

    fn list(&mut self, visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()> {
        files::list(self.fd.as_fd(), visit)
    }

    fn list_folder(&self, name: &str, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<()> {
        let folder = self.open_file(name, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?;
        files::list(folder.as_fd(), |name, _| visit(name))
    }

    fn read(&self, name: &str, most: usize, into: &mut Vec<u8>) -> io::Result<Version<Pin>> {
        let mut file = File::from(self.open_file(name, OFlag::O_RDONLY)?);
        let stat = fstat(&file)?;
        if stat.st_mode & libc::S_IFMT != libc::S_IFREG {
            return Err(not_a_file());
        }
        let size = stat.st_size as u64;
        into.resize(size.min(most as u64) as usize, 0);
        file.read_exact(into)?;
        Ok(Version { size, pinned: self.pinning.pin(&file).map(|pin| (stat.st_ino, pin)) })
    }

    fn stop_pinning(&mut self) {
        self.pinning = Pinning::Unknown;
    }

    fn is_shortage(os_error: Option<i32>) -> bool {
        matches!(os_error, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
    }

    fn create(&self, name: &str, may_outlive: bool) -> io::Result<Descriptor> {
        self.create_file(name, OFlag::O_WRONLY | OFlag::O_EXCL, if may_outlive { KEPT } else { OWNER_ONLY })
    }

    fn publish(&self, spare: Descriptor, bytes: &[u8], from: &str, to: &str) -> io::Result<()> {
        File::from(spare.into_intact().ok_or(ErrorKind::NotFound)?).write_all(bytes)?;
        files::replace(self.fd.as_fd(), from, to)
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        File::from(self.open_file(name, OFlag::O_WRONLY | OFlag::O_APPEND)?).write_all(bytes)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(unlinkat(&self.fd, name, UnlinkatFlags::NoRemoveDir)?)
    }

    fn create_folder(&self, name: &str) -> io::Result<()> {
        Ok(private::create_folder_at(&self.fd, Path::new(name))?)
    }

    fn remove_folder(&self, name: &str) -> io::Result<()> {
        // This is the one name that is not ours alone, and it is also removed from a directory that was lost.
        if !self.fd.is_intact() {
            return Err(Errno::EBADF.into());
        }
        Ok(unlinkat(&self.fd, name, UnlinkatFlags::RemoveDir)?)
    }

    /// By its name, since closing any descriptor of our own marker would let go of its lock.
    fn keep_from_cleaners(&self, name: &str) {
        let until = TimeSpec::from(UNIX_EPOCH.elapsed().unwrap_or_default() + KEPT_FOR);
        let _ = utimensat(&self.fd, name, &until, &TimeSpec::UTIME_OMIT, UtimensatFlags::NoFollowSymlink);
    }

    fn has_fifos(&self) -> bool {
        true
    }

    fn notify(&self, name: &str, notice: Notice) {
        self.open_file(name, OFlag::O_RDWR).ok().and_then(WakeFifo::of).inspect(|fifo| fifo.notify(notice));
    }

    fn has_no_listener(&self, name: &str) -> bool {
        matches!(
            openat(&self.fd, name, OFlag::O_WRONLY | CAREFULLY, OWNER_ONLY),
            Err(Errno::ENXIO | Errno::ENOENT)
        )
    }

    /// A record lock ends with its process and is not passed to a fork (fcntl(2)). It also ends when the process closes
    /// any descriptor of the file, which is why a process never asks about its own.
    fn hold_marker(&self, name: &str, held: &mut Option<Descriptor>) -> io::Result<()> {
        let found = stat_at(&self.fd, name).ok();
        held.take_if(|marker| !(found.is_some_and(|stat| marker.is(&stat)) && marker.is_intact()));
        let marker = match held {
            Some(marker) => marker,
            None => held.insert(self.create_file(name, OFlag::O_RDWR, KEPT)?),
        };
        // A marker exists for a moment before it is locked, when a reader would take it for abandoned. So it gets
        // a size only once it is locked. Where locks do not work it stays empty, and proves nothing.
        if fcntl(&*marker, FcntlArg::F_SETLK(&whole_file(libc::F_WRLCK as _))).is_ok()
            && found.is_none_or(|stat| stat.st_size == 0)
        {
            ftruncate(&*marker, 1)?;
        }
        Ok(())
    }

    /// A process's lock ends with an `exec`, and a fork does not pass it on. A lock that belongs to the open file
    /// survives both, and readers see the two kinds alike.
    fn share_marker(&self, marker: &Descriptor) {
        // Two locks can overlap only if both are for reading.
        let shared = whole_file(libc::F_RDLCK as _);
        let _ = fcntl(marker, FcntlArg::F_SETLK(&shared));
        files::lock_open_file(marker.as_fd(), &shared);
    }

    fn marker_holder(&self, name: &str) -> Option<u32> {
        let lock = lock_on(&self.open_file(name, OFlag::O_RDONLY).ok()?).ok()?;
        lock.l_pid.try_into().ok().filter(|pid| *pid > 0)
    }

    fn marker_lock(&self, name: &str) -> Lock {
        let ask = || -> io::Result<Lock> {
            let file = File::from(self.open_file(name, OFlag::O_RDONLY)?);
            // The size is read first: read after the lock, it could be that of a marker locked in between.
            let found = file.metadata()?;
            let lock = lock_on(&file)?;
            let age = SystemTime::now().duration_since(found.modified()?).unwrap_or_default();
            Ok(match lock.l_type == libc::F_UNLCK as libc::c_short {
                false => Lock::Held,
                true if found.len() > 0 || age > LOCKED_WITHIN => Lock::Abandoned,
                true => Lock::Unknown,
            })
        };
        ask().unwrap_or(Lock::Unknown)
    }
}

fn lock_on(file: &impl AsFd) -> io::Result<libc::flock> {
    let mut lock = whole_file(libc::F_WRLCK as _);
    fcntl(file, FcntlArg::F_GETLK(&mut lock))?;
    Ok(lock)
}

fn whole_file(l_type: libc::c_short) -> libc::flock {
    libc::flock { l_type, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}
