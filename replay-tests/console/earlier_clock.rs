//! A library to preload: the time of day is two hours earlier than it really is.
//! The test that needs it compiles it, since the workspace allows no unsafe code.

#[repr(C)]
pub struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

unsafe extern "C" {
    fn dlsym(library: isize, name: *const std::ffi::c_char) -> Option<GetTime>;
}

type GetTime = unsafe extern "C" fn(i32, *mut Timespec) -> i32;

const RTLD_NEXT: isize = -1;
const CLOCK_REALTIME: i32 = 0;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: i32, time: *mut Timespec) -> i32 {
    static REAL: std::sync::OnceLock<GetTime> = std::sync::OnceLock::new();
    let real = REAL.get_or_init(|| unsafe { dlsym(RTLD_NEXT, c"clock_gettime".as_ptr()).unwrap() });
    let result = unsafe { real(clock, time) };
    if clock == CLOCK_REALTIME {
        unsafe { (*time).seconds -= 2 * 3600 };
    }
    result
}
