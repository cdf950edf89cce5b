//! The settings of the namespaces that the control API has made. Each is a TOML file beside the namespace's logs.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::{fs, path};

use tempfile::NamedTempFile;
use uuid::Uuid;

use super::StartError;
use crate::config::{NamespaceName, NamespaceSpec};
use crate::log::DataDir;
use crate::namespace::Disk;

const FILE: &str = "namespace.toml";
/// No namespace's name starts like this.
const DELETED: &str = ".deleted-";

/// Also finishes any deletion that was interrupted.
pub fn load(dir: &DataDir) -> Result<BTreeMap<NamespaceName, NamespaceSpec>, StartError> {
    let (mut specs, all) = (BTreeMap::new(), dir.namespaces());
    for entry in fs::read_dir(&all).map_err(failed(&all))? {
        let entry = entry.map_err(failed(&all))?;
        let (name, file) = (entry.file_name().to_string_lossy().into_owned(), entry.path().join(FILE));
        if name.starts_with(DELETED) {
            tokio::task::spawn_blocking(move || fs::remove_dir_all(entry.path()));
        } else if let Some(name) = name.parse().ok().filter(|_| file.exists()) {
            specs.insert(name, NamespaceSpec::from_file(&file)?);
        }
    }
    Ok(specs)
}

pub fn save(Disk { dir, files, .. }: &Disk, name: &NamespaceName, spec: &NamespaceSpec) -> Result<(), StartError> {
    let home = dir.of_namespace(name.as_str());
    let write = || {
        dir.sync_path_to(name.as_str(), files)?;
        // It may hold keys, and only its owner can read a temporary file.
        let mut file = NamedTempFile::new_in(&home)?;
        file.write_all(toml::to_string(spec).map_err(io::Error::other)?.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(home.join(FILE))?;
        files.sync_dir(&home)
    };
    if dir.is_ephemeral() { Ok(()) } else { write().map_err(failed(&home)) }
}

/// With all its data. After a crash the namespace is either whole or gone.
pub fn delete(Disk { dir, files, .. }: &Disk, name: &str) -> io::Result<()> {
    let doomed = dir.namespaces().join(format!("{DELETED}{}", Uuid::new_v4()));
    fs::rename(dir.of_namespace(name), &doomed)?;
    files.sync_dir(&dir.namespaces())?;
    fs::remove_dir_all(doomed)
}

fn failed(path: &path::Path) -> impl Fn(io::Error) -> StartError {
    |cause| StartError::Stored(path.to_owned(), cause)
}
