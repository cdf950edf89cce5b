//! All that the logs ask of a file system. Only what has been synced is sure to survive a power cut: a file's bytes
//! after [`OpenFile::sync`], and a new, changed or removed name after [`FileSystem::sync_dir`].

mod real;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code, reason = "only tests make it fail"))]
pub mod simulated;

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use real::Real;

pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn OpenFile>>;

    /// Makes an empty file, or empties the one that is there.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn OpenFile>>;

    fn size(&self, path: &Path) -> io::Result<u64>;

    /// Within one directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// With those that lead to it.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;

    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;

    /// With all that it holds.
    fn remove_dir(&self, dir: &Path) -> io::Result<()>;

    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// How many syncs are worth starting at once.
    fn parallel_syncs(&self) -> usize;

    /// Stays the same for as long as unsynced writes cannot have been lost, if the system can tell.
    fn boot_id(&self) -> Option<String>;
}

pub trait OpenFile: Debug + Send + Sync {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;

    /// If it fails, some of the bytes may have been written.
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;

    fn size(&self) -> io::Result<u64>;

    fn set_size(&self, size: u64) -> io::Result<()>;

    /// If it fails, the system may forget that the bytes are unwritten, and the next call may succeed without them.
    fn sync(&self) -> io::Result<()>;

    /// For the system calls that only Linux has.
    fn os_file(&self) -> Option<&std::fs::File>;
}
