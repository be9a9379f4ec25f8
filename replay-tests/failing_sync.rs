//! A library to preload: while the file `fail-sync` exists, `fdatasync` fails as on a dying disk.
//! The test that needs it compiles it, since the workspace allows no unsafe code.

unsafe extern "C" {
    fn fsync(file: i32) -> i32;
    fn __errno_location() -> *mut i32;
}

const EIO: i32 = 5;

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: i32) -> i32 {
    if std::path::Path::new("fail-sync").exists() {
        unsafe { *__errno_location() = EIO };
        return -1;
    }
    unsafe { fsync(file) }
}
