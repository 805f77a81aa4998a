//! What the C library would otherwise give an executable: its entry point, and the functions that the compiler calls.
//!
//! The accesses are volatile, or the compiler would turn each loop into a call of the function that it is in.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int};

use spawngate_launcher::exit;

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rdi, rsp", "call {}", sym start);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x0, sp", "bl {}", sym start);
}

/// The kernel leaves the number of words on the stack, then the words and a null pointer, and then the variables.
unsafe extern "C" fn start(stack: *mut usize) -> ! {
    // SAFETY: that is the layout.
    exit(unsafe {
        let (count, words) = (*stack, stack.add(1).cast::<*const c_char>());
        spawngate_launcher::main(count as c_int, words, words.add(count + 1))
    })
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(101)
}

/// Nothing unwinds, but an unoptimized build keeps `core`'s reference to this function, and would not link without it.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    (0..size).for_each(|index| unsafe { to.add(index).write_volatile(*from.add(index)) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: c_int, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    (0..size).for_each(|index| unsafe { to.add(index).write_volatile(byte as u8) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(one: *const u8, other: *const u8, size: usize) -> c_int {
    // SAFETY: the caller's promise.
    let byte = |bytes: *const u8, index| c_int::from(unsafe { bytes.add(index).read_volatile() });
    (0..size).map(|index| byte(one, index) - byte(other, index)).find(|it| *it != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(one: *const u8, other: *const u8, size: usize) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { memcmp(one, other, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const c_char) -> usize {
    // SAFETY: the caller's promise.
    (0..).take_while(|index| unsafe { text.add(*index).read_volatile() } != 0).count()
}
