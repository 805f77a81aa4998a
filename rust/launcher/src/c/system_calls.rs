//! The calls that the launcher makes, straight to Linux. Each is as safe as the C function of the same name.

use core::arch::asm;
use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::mem::offset_of;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

static ERRNO: AtomicI32 = AtomicI32::new(0);

pub fn errno() -> c_int {
    ERRNO.load(Relaxed)
}

unsafe fn call(number: c_long, [a, b, c, d]: [usize; 4]) -> isize {
    let result: isize;
    // SAFETY: these are the registers of Linux's convention, and the caller answers for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            out("rcx") _, out("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inout("x0") a => result, in("x1") b, in("x2") c, in("x3") d, options(nostack));
    }
    if result < 0 {
        ERRNO.store(-result as c_int, Relaxed);
    }
    result.max(-1)
}

macro_rules! system_calls {
    ($($name:ident($($argument:ident: $kind:ty),*) = $number:ident;)*) => {$(
        pub unsafe fn $name($($argument: $kind),*) -> isize {
            let mut given = [$($argument as usize),*].into_iter();
            // SAFETY: the caller's promise.
            unsafe { call(libc::$number, [(); 4].map(|()| given.next().unwrap_or(0))) }
        }
    )*};
}

system_calls! {
    execve(file: *const c_char, words: *const *const c_char, variables: *const *const c_char) = SYS_execve;
    exit_group(code: c_int) = SYS_exit_group;
    fcntl(descriptor: c_int, command: c_int, argument: c_int) = SYS_fcntl;
    fstat(descriptor: c_int, found: *mut libc::stat) = SYS_fstat;
    getdents(folder: c_int, records: *mut u8, size: usize) = SYS_getdents64;
    ioctl(descriptor: c_int, request: libc::Ioctl, argument: c_int) = SYS_ioctl;
    openat(folder: c_int, path: *const c_char, flags: c_int) = SYS_openat;
    recvmsg(socket: c_int, header: *mut libc::msghdr, flags: c_int) = SYS_recvmsg;
    sigaction(signal: c_int, new: *const [usize; 4], old: *mut [usize; 4], mask_size: usize) = SYS_rt_sigaction;
    write(descriptor: c_int, bytes: *const c_void, size: usize) = SYS_write;
}

/// Not for a handler that is a function, which would need a way to return.
pub unsafe fn signal(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: the kernel's structure is the handler, the flags, the way to return and the mask.
    unsafe { sigaction(signal, &[handler, 0, 0, 0], core::ptr::null_mut(), size_of::<u64>()) };
}

pub fn exit(code: c_int) -> ! {
    loop {
        // SAFETY: it takes no pointer.
        unsafe { exit_group(code) };
    }
}

pub fn for_each_open_descriptor(mut visit: impl FnMut(c_int)) {
    // SAFETY: the path is a string.
    let folder =
        unsafe { openat(libc::AT_FDCWD, c"/proc/self/fd".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
    let mut records = [0; 1024];
    // SAFETY: the kernel writes only within `records`.
    while let size @ 1.. = unsafe { getdents(folder as c_int, records.as_mut_ptr(), records.len()) } {
        let mut rest = records.get(..size as usize).unwrap_or_default();
        while let Some((name, next)) = split_record(rest) {
            crate::number(name.to_bytes()).into_iter().for_each(&mut visit);
            rest = next;
        }
    }
}

/// The name in the first record, and the records after it.
fn split_record(records: &[u8]) -> Option<(&CStr, &[u8])> {
    let size = u16::from_ne_bytes(*records.get(offset_of!(libc::dirent64, d_reclen)..)?.first_chunk()?);
    let (record, rest) = records.split_at_checked(size.into())?;
    Some((CStr::from_bytes_until_nul(record.get(offset_of!(libc::dirent64, d_name)..)?).ok()?, rest))
}
