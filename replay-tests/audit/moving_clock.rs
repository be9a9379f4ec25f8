//! A library to preload: the time of day is ahead by as many seconds as the target of the link `clock` says.
//! The test that needs it compiles it, since the workspace allows no unsafe code.

unsafe extern "C" {
    fn dlsym(library: isize, name: *const std::ffi::c_char) -> extern "C" fn(i32, *mut i64) -> i32;
}

const NEXT_LIBRARY: isize = -1;
const TIME_OF_DAY: i32 = 0;

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: i32, seconds: *mut i64) -> i32 {
    let result = unsafe { dlsym(NEXT_LIBRARY, c"clock_gettime".as_ptr())(clock, seconds) };
    if clock == TIME_OF_DAY
        && let Some(offset) = offset()
    {
        unsafe { *seconds += offset };
    }
    result
}

/// Reading a link takes no memory, which matters because the allocator reads the clock too.
fn offset() -> Option<i64> {
    unsafe extern "C" {
        fn readlink(path: *const std::ffi::c_char, buffer: *mut u8, length: usize) -> isize;
    }
    let mut buffer = [0; 32];
    let length = unsafe { readlink(c"clock".as_ptr(), buffer.as_mut_ptr(), buffer.len()) };
    str::from_utf8(&buffer[..usize::try_from(length).ok()?]).ok()?.parse().ok()
}
