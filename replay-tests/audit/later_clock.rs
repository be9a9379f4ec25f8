//! Preloaded into a server, it puts the time of day 401 days ahead.

unsafe extern "C" {
    fn dlsym(library: isize, name: *const std::ffi::c_char) -> extern "C" fn(i32, *mut i64) -> i32;
}

const NEXT_LIBRARY: isize = -1;
const TIME_OF_DAY: i32 = 0;

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: i32, seconds: *mut i64) -> i32 {
    unsafe {
        let result = dlsym(NEXT_LIBRARY, c"clock_gettime".as_ptr())(clock, seconds);
        if clock == TIME_OF_DAY {
            *seconds += 401 * 86_400;
        }
        result
    }
}
