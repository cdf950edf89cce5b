//! Log files, of which only a bounded number are open at a time. Every error names its path.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::disk::{FileSystem, OpenFile, Real};
use crate::limits;

/// `ENFILE` and `EMFILE`, on every Unix.
const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];
const NO_REMAINS: u64 = u64::MAX;
/// An empty file that tells the next process that a sync in its directory has failed, and has not been made good.
pub(super) const UNSURE: &str = "unsure";

/// A file system, with the most recently opened files kept open.
pub struct FileCache {
    system: Box<dyn FileSystem>,
    capacity: usize,
    open: Mutex<OpenFiles>,
}

#[derive(Default)]
struct OpenFiles {
    by_ticket: BTreeMap<u64, Arc<dyn OpenFile>>,
    last_ticket: u64,
}

impl FileCache {
    pub fn new(capacity: usize) -> Arc<Self> {
        Self::on(Real, capacity)
    }

    pub fn on(system: impl FileSystem + 'static, capacity: usize) -> Arc<Self> {
        Arc::new(Self { system: Box::new(system), capacity, open: Mutex::default() })
    }

    /// A cache that leaves half of the process's descriptors to its connections.
    pub fn for_process() -> Arc<Self> {
        let allowed = crate::commons::file_limit();
        Self::new(allowed.map_or(limits::OPEN_FILES, |allowed| limits::OPEN_FILES.min(allowed / 2)))
    }

    /// Makes a call on the file system. If the process is out of descriptors, the cache gives up its own.
    pub fn call<T>(&self, path: &Path, call: impl Fn(&dyn FileSystem, &Path) -> io::Result<T>) -> io::Result<T> {
        loop {
            let result = call(&*self.system, path);
            let code = result.as_ref().err().and_then(io::Error::raw_os_error);
            if !(code.is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code)) && self.close_oldest()) {
                return result.map_err(|error| naming(path, &error));
            }
        }
    }

    pub fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.call(dir, |system, dir| system.list(dir))
    }

    pub fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(dir, |system, dir| system.sync_dir(dir))
    }

    pub fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        unless_gone(self.call(dir, |system, dir| system.remove_dir(dir)))
    }

    pub fn parallel_syncs(&self) -> usize {
        self.system.parallel_syncs()
    }

    pub(super) fn create(&self, path: &Path) -> io::Result<Arc<dyn OpenFile>> {
        self.call(path, |system, path| system.create(path))
    }

    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        unless_gone(self.call(path, |system, path| system.remove_file(path)))
    }

    pub(super) fn boot_id(&self) -> Option<String> {
        self.system.boot_id()
    }

    fn close_oldest(&self) -> bool {
        let oldest = self.open.lock().by_ticket.pop_first();
        oldest.is_some()
    }

    fn keep(&self, file: Arc<dyn OpenFile>) -> u64 {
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
    pub cache: Arc<FileCache>,
    opened: Mutex<Option<(u64, Weak<dyn OpenFile>)>>,
    /// Where the bytes of a failed append start, while they have not been cut off.
    remains: AtomicU64,
    /// How many syncs have failed.
    failures: AtomicU32,
    /// How many of those have been made good. Held during a sync, since only one caller is told of a failure.
    made_good: Mutex<u32>,
}

impl LazyFile {
    pub fn at(path: PathBuf, cache: &Arc<FileCache>) -> Arc<Self> {
        let (opened, failures, made_good) = Default::default();
        Arc::new(Self { path, cache: cache.clone(), opened, remains: AtomicU64::new(NO_REMAINS), failures, made_good })
    }

    /// Makes the file, or empties it.
    pub fn create(&self) -> io::Result<()> {
        let file = self.cache.create(&self.path)?;
        let replaced = self.opened.lock().replace((self.cache.keep(file.clone()), Arc::downgrade(&file)));
        self.close(replaced);
        Ok(())
    }

    pub fn size(&self) -> io::Result<u64> {
        self.cache.call(&self.path, |system, path| system.size(path))
    }

    pub fn range(&self, start: u64, end: u64) -> io::Result<FileRange> {
        Ok(FileRange { file: self.open()?, start, end })
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.call(|file| file.write_at(bytes, position))
    }

    /// Extends a file that is `size` bytes long. A failed write leaves none of `bytes` behind.
    pub fn append(&self, size: u64, bytes: &[u8]) -> io::Result<()> {
        self.clear_remains()?;
        self.write_at(bytes, size).inspect_err(|_| {
            if self.size().ok() != Some(size) {
                self.take_back(size);
            }
        })
    }

    /// Cuts off what follows `size`: now if possible, and in any case before anything more is written or synced.
    pub fn take_back(&self, size: u64) {
        self.remains.store(size, Ordering::SeqCst);
        let _ = self.clear_remains();
    }

    pub fn has_remains(&self) -> bool {
        self.remains.load(Ordering::SeqCst) != NO_REMAINS
    }

    /// The cut is synced, or a power cut could mix these bytes with those that replace them.
    pub fn clear_remains(&self) -> io::Result<()> {
        if !self.has_remains() {
            return Ok(());
        }
        let made_good = self.made_good.lock();
        let size = self.remains.load(Ordering::SeqCst);
        if size != NO_REMAINS {
            self.call(|file| file.set_size(size))?;
            self.sync_after(*made_good)?;
            self.remains.store(NO_REMAINS, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Fails from the first failure on, until [`LazyFile::make_good`].
    pub fn sync(&self) -> io::Result<()> {
        self.clear_remains()?;
        self.sync_after(*self.made_good.lock())
    }

    /// For a file that can be rebuilt, and is known by its checksums if it has to be.
    pub fn try_sync(&self) -> io::Result<()> {
        self.call(|file| file.sync())
    }

    pub fn failures(&self) -> u32 {
        self.failures.load(Ordering::SeqCst)
    }

    pub fn note_failure(&self) {
        self.failures.fetch_add(1, Ordering::SeqCst);
        let _ = self.cache.create(&self.path.with_file_name(UNSURE));
    }

    /// Unless that has been done, has `rewrite` write again what the first `failures` failed syncs may have dropped.
    pub fn make_good(&self, failures: u32, rewrite: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if *self.made_good.lock() < failures {
            rewrite()?;
            *self.made_good.lock() = failures;
        }
        Ok(())
    }

    fn sync_after(&self, made_good: u32) -> io::Result<()> {
        if made_good < self.failures() {
            return Err(naming(&self.path, &io::Error::other("an earlier flush has failed")));
        }
        self.call(|file| file.sync().inspect_err(|_| self.note_failure()))
    }

    fn call(&self, call: impl FnOnce(&dyn OpenFile) -> io::Result<()>) -> io::Result<()> {
        call(&*self.open()?).map_err(|error| naming(&self.path, &error))
    }

    fn open(&self) -> io::Result<Arc<dyn OpenFile>> {
        let mut opened = self.opened.lock();
        if let Some(file) = opened.as_ref().and_then(|(_, file)| file.upgrade()) {
            return Ok(file);
        }
        let file = self.cache.call(&self.path, |system, path| system.open(path))?;
        *opened = Some((self.cache.keep(file.clone()), Arc::downgrade(&file)));
        Ok(file)
    }

    fn close(&self, opened: Option<(u64, Weak<dyn OpenFile>)>) {
        // Closing a deleted file frees its space, for which nobody should wait on the cache's lock.
        let closed = opened.and_then(|(ticket, _)| self.cache.open.lock().by_ticket.remove(&ticket));
        drop(closed);
    }
}

impl Drop for LazyFile {
    fn drop(&mut self) {
        let opened = self.opened.get_mut().take();
        self.close(opened);
    }
}

/// Bytes of a file. They stay readable after the file is deleted.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub file: Arc<dyn OpenFile>,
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
        if let Some(file) = self.file.os_file() {
            use rustix::io::{Errno, ReadWriteFlags, preadv2};
            let mut bytes = vec![0; self.size()];
            match preadv2(file, &mut [io::IoSliceMut::new(&mut bytes)], self.start, ReadWriteFlags::NOWAIT) {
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

    /// Sends the start of the range straight from the page cache, moves the range on, and returns by how much.
    #[cfg(target_os = "linux")]
    pub fn send_to(&mut self, socket: impl std::os::fd::AsFd) -> io::Result<usize> {
        let (file, size) = (self.file.os_file().ok_or(io::ErrorKind::Unsupported)?, self.size());
        Ok(rustix::fs::sendfile(socket, file, Some(&mut self.start), size)?)
    }
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.size());
        let read = self.file.read_at(&mut buffer[..wanted], self.start)?;
        self.start += read as u64;
        Ok(read)
    }
}

pub(super) fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// For work on a file that may have been deleted meanwhile, which is as good as done.
pub(super) fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
