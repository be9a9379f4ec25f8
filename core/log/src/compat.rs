//! Public items of earlier releases that have been replaced.

use crate::{PrivateCopy, View};

impl PrivateCopy {
    /// Gives as much of a damaged store as opens, or `None` if none of it does or the try failed.
    #[deprecated(note = "use `try_salvage`, which tells a lack of resources from damage")]
    pub fn salvage(&self) -> Option<View> {
        // This signature has no way to report the error.
        self.try_salvage().ok().flatten()
    }
}
