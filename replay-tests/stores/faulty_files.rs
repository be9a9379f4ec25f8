//! A library to preload, which makes the disk slow or kills the process between two steps.
//! The tests that need it compile it, since the workspace allows no unsafe code.
//!
//! - While the file `stall-tables` exists, syncing one of the store's tables does not return.
//! - While the file `slow-journal` exists, each sync of the journal takes 3 ms longer.
//! - With `KILL_AT_STEP=n`, the process dies just before its step number n, counted from 0. A step
//!   is a call that changes or syncs a file outside a scratch directory, or sends on a socket.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *const c_void;
    fn _exit(status: i32) -> !;
}

const NEXT_LIBRARY: isize = -1;
const KILLED: i32 = 99;

static STEPS_TAKEN: AtomicU32 = AtomicU32::new(0);

/// Looks up the C library's own function of this name.
unsafe fn real<Function>(name: &CStr) -> Function {
    unsafe { std::mem::transmute_copy(&dlsym(NEXT_LIBRARY, name.as_ptr())) }
}

fn step(target: &str) {
    let Ok(fatal_step) = std::env::var("KILL_AT_STEP") else { return };
    if target.contains(".scratch-") {
        return;
    }
    if STEPS_TAKEN.fetch_add(1, Ordering::SeqCst).to_string() == fatal_step {
        unsafe { _exit(KILLED) }
    }
}

unsafe fn text(path: *const c_char) -> String {
    unsafe { CStr::from_ptr(path) }.to_string_lossy().into_owned()
}

fn path_of(file: i32) -> String {
    let path = std::fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default();
    path.to_string_lossy().into_owned()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fsync(file: i32) -> i32 {
    let path = path_of(file);
    step(&path);
    let is_table = path.contains("/data/store/") && path.contains("/tables/");
    while is_table && Path::new("stall-tables").exists() {
        std::thread::sleep(Duration::from_millis(20));
    }
    unsafe { real::<extern "C" fn(i32) -> i32>(c"fsync")(file) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdatasync(file: i32) -> i32 {
    step(&path_of(file));
    if Path::new("slow-journal").exists() {
        std::thread::sleep(Duration::from_millis(3));
    }
    unsafe { real::<extern "C" fn(i32) -> i32>(c"fdatasync")(file) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> i32 {
    unsafe {
        step(&text(to));
        real::<extern "C" fn(*const c_char, *const c_char) -> i32>(c"rename")(from, to)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkdir(path: *const c_char, mode: u32) -> i32 {
    unsafe {
        step(&text(path));
        real::<extern "C" fn(*const c_char, u32) -> i32>(c"mkdir")(path, mode)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(path: *const c_char) -> i32 {
    unsafe {
        step(&text(path));
        real::<extern "C" fn(*const c_char) -> i32>(c"unlink")(path)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlinkat(dir: i32, name: *const c_char, flags: i32) -> i32 {
    unsafe {
        step(&format!("{}/{}", path_of(dir), text(name)));
        real::<extern "C" fn(i32, *const c_char, i32) -> i32>(c"unlinkat")(dir, name, flags)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(socket: i32, bytes: *const u8, length: usize, flags: i32) -> isize {
    step("a socket");
    unsafe {
        let send = real::<extern "C" fn(i32, *const u8, usize, i32) -> isize>(c"send");
        send(socket, bytes, length, flags)
    }
}
