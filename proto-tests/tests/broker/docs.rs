//! The docs say what the broker does.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use kafka_protocol::messages::ApiKey;
use proto_tests::Broker;

#[test]
fn the_compatibility_page_lists_exactly_what_is_advertised() {
    let page = include_str!("../../../docs/compatibility.md");
    let table =
        page.lines().skip_while(|line| !line.starts_with("| Key |")).skip(2).take_while(|line| !line.is_empty());
    let row = |(&key, versions): (&i16, &std::ops::RangeInclusive<i16>)| {
        let (name, (min, max)) = (ApiKey::try_from(key).unwrap(), versions.clone().into_inner());
        if min == max { format!("| {key} | {name:?} | {min} |") } else { format!("| {key} | {name:?} | {min}-{max} |") }
    };
    let advertised: Vec<_> = Broker::start().connect().advertised().iter().map(row).collect();
    assert_eq!(table.collect::<Vec<_>>(), advertised);
}

#[test]
fn every_module_imports_only_what_the_architecture_page_allows() {
    let page = include_str!("../../../docs/architecture.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| Layer |")).skip(2).take_while(|row| !row.is_empty());
    let mut layers = HashMap::new();
    for (depth, row) in rows.enumerate() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        layers.extend(cells[2].split(", ").map(|module| (module.trim_matches('`'), (depth, cells[1]))));
    }

    let (source, mut faults) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../src"), BTreeSet::new());
    for entry in entries(&source) {
        let module = entry.file_stem().unwrap().to_str().unwrap();
        let Some(&(depth, layer)) = layers.get(module) else {
            faults.extend((!["lib", "main", "link"].contains(&module)).then(|| format!("{module} has no layer")));
            continue;
        };
        for import in imports(&entry).iter().filter(|&import| import != module) {
            // What the table does not have is named by the crate's root, which is above every layer.
            let of_import = layers.get(import.as_str()).map_or(0, |&(depth, _)| depth);
            if of_import < depth || (of_import == depth && layer == "Front ends") {
                faults.insert(format!("{module} imports crate::{import}"));
            }
        }
    }
    assert_eq!(faults, BTreeSet::new());
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path())
}

/// The name after each `crate::` in a file, or in all the files of a directory. Tests may import anything.
fn imports(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return entries(path)
            .filter(|entry| entry.file_stem().unwrap() != "tests")
            .flat_map(|entry| imports(&entry))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let name = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    code.flat_map(|line| line.split("crate::").skip(1)).map(name).collect()
}
