//! A library to preload, which makes every sync take 3 ms longer, as on a network disk. It is no
//! module of the benchmark, which compiles it when it runs.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(3);
/// With this handle, `dlsym` finds the function that this library hides.
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

type SyncFunction = unsafe extern "C" fn(file: c_int) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<SyncFunction>;
}

fn delayed(name: &CStr, file: c_int) -> c_int {
    // The delay comes first, so that nothing changes `errno` after the sync.
    std::thread::sleep(DELAY);
    let sync = unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }.expect("the C library can sync");
    unsafe { sync(file) }
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: c_int) -> c_int {
    delayed(c"fdatasync", file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    delayed(c"fsync", file)
}
