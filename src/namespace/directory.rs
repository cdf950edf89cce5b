//! The namespaces of a process, by name and by the host that a client names.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{DEFAULT_NAME, Namespace};
use crate::commons::Commons;

/// Whoever serves a client of a namespace found here does so within [`Namespace::clients`], which its removal ends.
pub struct Namespaces {
    pub default: Arc<Namespace>,
    pub commons: Commons,
    others: RwLock<BTreeMap<String, Arc<Namespace>>>,
}

impl Namespaces {
    pub fn new(default: Arc<Namespace>) -> Self {
        Self { default, commons: Commons::default(), others: RwLock::default() }
    }

    /// Case does not matter.
    pub fn get(&self, name: &str) -> Option<Arc<Namespace>> {
        let name = name.to_ascii_lowercase();
        if name == DEFAULT_NAME { Some(self.default.clone()) } else { self.others.read().get(&name).cloned() }
    }

    /// The default one, and then the others in order of name.
    pub fn all(&self) -> Vec<Arc<Namespace>> {
        [&self.default].into_iter().chain(self.others.read().values()).cloned().collect()
    }

    /// The namespace that a client means by `host`, on a listener of `home`. The default namespace's listeners are
    /// shared by all. A host that names no namespace means `home`, so that production settings work unchanged;
    /// but on a shared listener with several namespaces, an unknown Azure host is taken for a mistake.
    pub fn for_host(&self, host: &str, home: &Arc<Namespace>) -> Option<Arc<Namespace>> {
        let (label, domain) = host.split_once('.').unwrap_or((host, ""));
        let is_shared = Arc::ptr_eq(home, &self.default);
        let is_azure = domain.to_ascii_lowercase().starts_with("servicebus.");
        match self.get(label) {
            Some(named) => (is_shared || Arc::ptr_eq(&named, home)).then_some(named),
            None if is_shared && is_azure && !self.others.read().is_empty() => None,
            None => Some(home.clone()),
        }
    }

    /// The same on a port that all share, for a host that may be missing or have a port.
    pub fn for_authority(&self, authority: Option<&str>) -> Option<Arc<Namespace>> {
        self.for_host(authority.and_then(|authority| authority.split(':').next()).unwrap_or_default(), &self.default)
    }

    pub fn insert(&self, namespace: Arc<Namespace>) {
        self.others.write().insert(namespace.name.clone(), namespace);
    }

    pub fn remove(&self, name: &str) -> Option<Arc<Namespace>> {
        self.others.write().remove(name)
    }
}
