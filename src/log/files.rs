//! Log files, of which only a bounded number are open at a time, and the system calls on them that
//! differ between platforms.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::limits;

/// Keeps the most recently opened files open.
pub struct FileCache {
    capacity: usize,
    open: Mutex<OpenFiles>,
}

#[derive(Default)]
struct OpenFiles {
    by_ticket: BTreeMap<u64, Arc<File>>,
    last_ticket: u64,
}

impl FileCache {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, open: Mutex::default() })
    }

    /// A cache that leaves half of the process's descriptors to its connections.
    pub fn for_process() -> Arc<Self> {
        #[cfg(unix)]
        let allowed = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let allowed = None::<u64>;
        Self::new(allowed.map_or(limits::OPEN_FILES, |allowed| limits::OPEN_FILES.min(allowed as usize / 2)))
    }

    fn keep(&self, file: Arc<File>) -> u64 {
        let mut open = self.open.lock();
        if open.by_ticket.len() >= self.capacity {
            open.by_ticket.pop_first();
        }
        open.last_ticket += 1;
        let ticket = open.last_ticket;
        open.by_ticket.insert(ticket, file);
        ticket
    }
}

/// A file that is opened again whenever the cache has closed it.
pub(super) struct LazyFile {
    pub path: PathBuf,
    cache: Arc<FileCache>,
    opened: Mutex<(u64, Weak<File>)>,
}

impl LazyFile {
    pub fn at(path: PathBuf, cache: &Arc<FileCache>) -> Arc<Self> {
        Arc::new(Self { path, cache: cache.clone(), opened: Mutex::default() })
    }

    /// Opens the file, making it if it is missing.
    pub fn create(&self) -> io::Result<Arc<File>> {
        self.open_with(true)
    }

    pub fn open(&self) -> io::Result<Arc<File>> {
        self.open_with(false)
    }

    fn open_with(&self, create: bool) -> io::Result<Arc<File>> {
        let mut opened = self.opened.lock();
        if let Some(file) = opened.1.upgrade() {
            return Ok(file);
        }
        let file = OpenOptions::new().read(true).write(true).create(create).truncate(false).open(&self.path);
        let file = Arc::new(file.map_err(|error| naming(&self.path, &error))?);
        *opened = (self.cache.keep(file.clone()), Arc::downgrade(&file));
        Ok(file)
    }

    /// Extends a file that is `size` bytes long. A failed write leaves none of `bytes` behind.
    pub fn append(&self, size: u64, bytes: &[u8]) -> io::Result<()> {
        let file = self.open()?;
        write_at(&file, bytes, size).map_err(|error| {
            // If this fails too, the next write lands on the remains, and recovery cuts what is left.
            let _ = file.set_len(size);
            naming(&self.path, &error)
        })
    }

    pub fn rename(&self, path: PathBuf) -> io::Result<Arc<Self>> {
        std::fs::rename(&self.path, &path).map_err(|error| naming(&self.path, &error))?;
        Ok(Self::at(path, &self.cache))
    }

    pub fn range(&self, start: u64, end: u64) -> io::Result<FileRange> {
        Ok(FileRange { file: self.open()?, start, end })
    }
}

impl Drop for LazyFile {
    fn drop(&mut self) {
        let closed = self.cache.open.lock().by_ticket.remove(&self.opened.get_mut().0);
        drop(closed);
    }
}

/// Bytes of a file. They stay readable after the file is deleted or replaced.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub file: Arc<File>,
    pub start: u64,
    pub end: u64,
}

impl FileRange {
    pub fn size(&self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size()];
        self.clone().read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The bytes, unless reading them would wait for the disk.
    pub fn to_vec_if_cached(&self) -> Option<Vec<u8>> {
        #[cfg(target_os = "linux")]
        {
            use rustix::io::{Errno, ReadWriteFlags, preadv2};
            let mut bytes = vec![0; self.size()];
            match preadv2(&self.file, &mut [io::IoSliceMut::new(&mut bytes)], self.start, ReadWriteFlags::NOWAIT) {
                // This file system cannot tell, as those that live in memory cannot.
                Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => {}
                read => return (read == Ok(bytes.len())).then_some(bytes),
            }
        }
        self.to_vec().ok()
    }

    /// Judges by the last byte: pages leave the cache oldest first and return in order.
    pub fn is_cached(&self) -> bool {
        Self { start: self.end.saturating_sub(1), ..self.clone() }.to_vec_if_cached().is_some()
    }
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.size());
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(&*self.file, &mut buffer[..wanted], self.start)?;
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(&*self.file, &mut buffer[..wanted], self.start)?;
        self.start += read as u64;
        Ok(read)
    }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, position)
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    let written = std::os::windows::fs::FileExt::seek_write(file, bytes, position)?;
    if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

/// Makes the names in a directory durable. Windows cannot open a directory, and journals names itself.
pub(super) fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
}

pub(super) fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// For work on a file that may have been deleted meanwhile, which is as good as done.
pub(super) fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
