//! A library to preload: while the file `fail-sync` exists, `fdatasync` fails as on a dying disk.
//! While `crash-at` holds a number, the process dies at that many halves of a sync from then on.
//! The test that needs it compiles it, since the workspace allows no unsafe code.

unsafe extern "C" {
    fn fsync(file: i32) -> i32;
    fn _exit(status: i32) -> !;
    fn __errno_location() -> *mut i32;
}

const EIO: i32 = 5;

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: i32) -> i32 {
    if std::path::Path::new("fail-sync").exists() {
        unsafe { *__errno_location() = EIO };
        return -1;
    }
    crash_if_due();
    let result = unsafe { fsync(file) };
    crash_if_due();
    result
}

fn crash_if_due() {
    let Ok(left) = std::fs::read_to_string("crash-at") else { return };
    match left.parse::<u32>() {
        Ok(left @ 1..) => std::fs::write("crash-at", (left - 1).to_string()).unwrap(),
        _ => unsafe { _exit(9) },
    }
}
