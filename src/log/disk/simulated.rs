//! A disk in memory that fails on demand, runs full and loses power.
//!
//! It is harsher than the common file systems. A power cut keeps any of the unsynced sectors, any of the sizes that a
//! file has had since its last sync, and any of the unsynced changes of names, each whole but in no order. A failed
//! sync forgets the sectors that it should have written, as Linux does. Letter case in names does not matter.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::{FileSystem, OpenFile};

const SECTOR: usize = 512;
const TOO_MANY_FILES: i32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Open,
    Read,
    /// Also a change of size.
    Write,
    Sync,
    /// Making, renaming or removing.
    Name,
    SyncDir,
}

type Rule = Box<dyn FnMut(Call, &Path) -> bool + Send>;

#[derive(Clone)]
pub struct Simulated(Arc<Mutex<State>>);

struct State {
    /// The first is the root.
    nodes: Vec<Node>,
    random: Rng,
    fails: Option<Rule>,
    free_bytes: usize,
    free_descriptors: usize,
    calls_until_cut: u64,
    is_off: bool,
    syncs: u64,
    boot_id: u64,
}

#[derive(Clone, Default)]
struct Node {
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    /// Each sets and removes some names at once.
    changes: Vec<Vec<(String, Option<usize>)>>,
    bytes: Vec<u8>,
    synced_bytes: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    sizes: Vec<usize>,
}

impl Simulated {
    pub fn new(seed: u64) -> Self {
        Self::of(vec![Node::default()], Rng::with_seed(seed), 0)
    }

    fn of(nodes: Vec<Node>, random: Rng, boot_id: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            nodes,
            random,
            fails: None,
            free_bytes: usize::MAX / 2,
            free_descriptors: usize::MAX / 2,
            calls_until_cut: u64::MAX,
            is_off: false,
            syncs: 0,
            boot_id,
        })))
    }

    /// From now on the calls fail for which `rule` says so.
    pub fn fail(&self, rule: impl FnMut(Call, &Path) -> bool + Send + 'static) {
        self.0.lock().fails = Some(Box::new(rule));
    }

    pub fn leave_bytes(&self, free: usize) {
        self.0.lock().free_bytes = free;
    }

    pub fn leave_descriptors(&self, free: usize) {
        self.0.lock().free_descriptors = free;
    }

    /// Ends the failures and the shortages.
    pub fn heal(&self) {
        let mut state = self.0.lock();
        (state.fails, state.free_bytes, state.free_descriptors) = (None, usize::MAX / 2, usize::MAX / 2);
    }

    /// After so many more calls nothing has any effect.
    pub fn stop_after(&self, calls: u64) {
        self.0.lock().calls_until_cut = calls;
    }

    pub fn has_stopped(&self) -> bool {
        self.0.lock().is_off
    }

    /// How many files have been synced.
    pub fn syncs(&self) -> u64 {
        self.0.lock().syncs
    }

    /// Drops from memory what a failed sync has forgotten to write.
    pub fn evict(&self) {
        for node in &mut self.0.lock().nodes {
            for at in (0..node.bytes.len()).filter(|at| !node.dirty_sectors.contains(&(at / SECTOR))) {
                node.bytes[at] = node.synced_bytes.get(at).copied().unwrap_or(0);
            }
        }
    }

    /// The disk as the next process finds it after `kill -9`.
    pub fn after_kill(&self) -> Self {
        let mut state = self.0.lock();
        state.is_off = true;
        Self::of(state.nodes.clone(), state.random.fork(), state.boot_id)
    }

    pub fn after_power_cut(&self) -> Self {
        let mut state = self.0.lock();
        state.is_off = true;
        let mut random = state.random.fork();
        let nodes = state.nodes.iter().map(|node| node.after_power_cut(&mut random)).collect();
        Self::of(nodes, random, state.boot_id + 1)
    }

    fn opened(&self, state: &mut State, node: usize, path: &Path) -> Arc<dyn OpenFile> {
        state.free_descriptors -= 1;
        Arc::new(File { disk: self.clone(), node, path: path.to_owned() })
    }

    fn begin(&self, call: Call, path: &Path) -> io::Result<parking_lot::MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.check(call, path).map(|()| state)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(Call::Name, path)?;
        let ((dir, name), node) = (state.place(path)?, state.find(path)?);
        state.free_bytes += state.nodes[node].bytes.len();
        state.nodes[dir].change(vec![(name, None)]);
        Ok(())
    }
}

impl State {
    fn check(&mut self, call: Call, path: &Path) -> io::Result<()> {
        self.is_off |= self.calls_until_cut == 0;
        self.calls_until_cut = self.calls_until_cut.saturating_sub(1);
        if self.is_off || self.fails.as_mut().is_some_and(|fails| fails(call, path)) {
            return Err(io::Error::other(format!("simulated failure of {call:?}")));
        }
        if matches!(call, Call::Open | Call::SyncDir) && self.free_descriptors == 0 {
            return Err(io::Error::from_raw_os_error(TOO_MANY_FILES));
        }
        Ok(())
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        let step = |dir: usize, name| self.nodes[dir].names.get(&name).copied().ok_or(ErrorKind::NotFound.into());
        names(path).try_fold(0, step)
    }

    fn place(&self, path: &Path) -> io::Result<(usize, String)> {
        Ok((self.find(path.parent().expect("not the root"))?, names(path).last().expect("not the root")))
    }

    fn find_or_make(&mut self, dir: usize, name: String) -> usize {
        self.nodes[dir].names.get(&name).copied().unwrap_or_else(|| {
            let node = self.nodes.len();
            self.nodes.push(Node::default());
            self.nodes[dir].change(vec![(name, Some(node))]);
            node
        })
    }

    fn resize(&mut self, node: usize, size: usize) {
        let node = &mut self.nodes[node];
        let (low, high) = (size.min(node.bytes.len()), size.max(node.bytes.len()));
        self.free_bytes = (self.free_bytes + node.bytes.len()).saturating_sub(size);
        if low < high {
            node.dirty_sectors.extend(low / SECTOR..high.div_ceil(SECTOR));
            node.bytes.resize(size, 0);
            node.sizes.push(size);
        }
    }
}

impl Node {
    fn change(&mut self, change: Vec<(String, Option<usize>)>) {
        apply(&mut self.names, &change);
        self.changes.push(change);
    }

    /// The bytes on the disk once it has that size and those of the dirty sectors.
    fn written(&self, size: usize, mut is_written: impl FnMut() -> bool) -> Vec<u8> {
        let mut bytes = self.synced_bytes.clone();
        bytes.resize(size, 0);
        for sector in self.dirty_sectors.iter().filter(|_| is_written()) {
            let end = size.min(self.bytes.len()).min((sector + 1) * SECTOR);
            let range = end.min(sector * SECTOR)..end;
            bytes[range.clone()].copy_from_slice(&self.bytes[range]);
        }
        bytes
    }

    fn after_power_cut(&self, random: &mut Rng) -> Self {
        let luck = random.choice([0.0, 0.5, 0.9, 1.0, 1.0]).unwrap();
        let mut names = self.synced_names.clone();
        self.changes.iter().filter(|_| random.f64() < luck).for_each(|change| apply(&mut names, change));
        let size = match random.choice(&self.sizes).filter(|_| random.bool()) {
            Some(&size) if random.bool() => size,
            Some(&size) => (size / SECTOR * SECTOR).max(size.min(self.synced_bytes.len())),
            None if luck == 0.0 => self.synced_bytes.len(),
            None => self.bytes.len(),
        };
        let bytes = self.written(size, || random.f64() < luck);
        Self { synced_names: names.clone(), names, synced_bytes: bytes.clone(), bytes, ..Self::default() }
    }
}

fn names(path: &Path) -> impl Iterator<Item = String> {
    path.iter().skip(1).map(|name| name.to_string_lossy().to_lowercase())
}

fn apply(names: &mut BTreeMap<String, usize>, change: &[(String, Option<usize>)]) {
    for (name, node) in change {
        match node {
            Some(node) => names.insert(name.clone(), *node),
            None => names.remove(name),
        };
    }
}

impl FileSystem for Simulated {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn OpenFile>> {
        let mut state = self.begin(Call::Open, path)?;
        let node = state.find(path)?;
        Ok(self.opened(&mut state, node, path))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn OpenFile>> {
        let mut state = self.begin(Call::Open, path)?;
        state.check(Call::Name, path)?;
        let (dir, name) = state.place(path)?;
        let node = state.find_or_make(dir, name);
        state.resize(node, 0);
        Ok(self.opened(&mut state, node, path))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let state = self.begin(Call::Read, path)?;
        Ok(state.nodes[state.find(path)?].bytes.len() as u64)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.begin(Call::Name, from)?;
        let ((dir, old), (_, new), node) = (state.place(from)?, state.place(to)?, state.find(from)?);
        state.nodes[dir].change(vec![(old, None), (new, Some(node))]);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.remove(path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.begin(Call::Name, dir)?;
        names(dir).fold(0, |dir, name| state.find_or_make(dir, name));
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.begin(Call::Open, dir)?;
        Ok(state.nodes[state.find(dir)?].names.keys().cloned().collect())
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        self.list(dir)?.iter().try_for_each(|name| self.remove_dir(&dir.join(name)))?;
        self.remove(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.begin(Call::SyncDir, dir)?;
        let node = state.find(dir)?;
        let node = &mut state.nodes[node];
        (node.synced_names, node.changes) = (node.names.clone(), Vec::new());
        Ok(())
    }

    /// So that a seed decides the order of the calls.
    fn parallel_syncs(&self) -> usize {
        1
    }

    fn boot_id(&self) -> Option<String> {
        Some(self.0.lock().boot_id.to_string())
    }
}

struct File {
    disk: Simulated,
    node: usize,
    path: PathBuf,
}

impl fmt::Debug for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(out)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.disk.0.lock().free_descriptors += 1;
    }
}

impl OpenFile for File {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let state = self.disk.begin(Call::Read, &self.path)?;
        io::Read::read(&mut state.nodes[self.node].bytes.get(position as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        let (mut state, position) = (self.disk.0.lock(), position as usize);
        let (was_off, size) = (state.is_off, state.nodes[self.node].bytes.len());
        let checked = state.check(Call::Write, &self.path);
        let allowed = match checked {
            Ok(()) => bytes.len().min((size + state.free_bytes).saturating_sub(position)),
            Err(_) if was_off => 0,
            Err(_) => state.random.usize(..bytes.len().max(1)),
        };
        if allowed > 0 {
            state.resize(self.node, size.max(position + allowed));
            let node = &mut state.nodes[self.node];
            node.bytes[position..position + allowed].copy_from_slice(&bytes[..allowed]);
            node.dirty_sectors.extend(position / SECTOR..(position + allowed).div_ceil(SECTOR));
        }
        checked.and(if allowed < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) })
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.begin(Call::Read, &self.path)?.nodes[self.node].bytes.len() as u64)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.disk.begin(Call::Write, &self.path)?.resize(self.node, size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        let checked = state.check(Call::Sync, &self.path);
        if !state.is_off {
            state.syncs += 1;
            let node = &mut state.nodes[self.node];
            if checked.is_ok() {
                node.synced_bytes = node.written(node.bytes.len(), || true);
                node.sizes.clear();
            }
            node.dirty_sectors.clear();
        }
        checked
    }

    fn os_file(&self) -> Option<&std::fs::File> {
        None
    }
}
