//! Which directories Penstock takes for its own, and what it names in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proto_tests::wire::Member;
use proto_tests::{Batch, Broker, Launch};
use serde_json::json;
use tempfile::TempDir;

/// Files by their paths below a directory.
pub type Tree = BTreeMap<PathBuf, Vec<u8>>;

pub fn read_tree(dir: &Path) -> Tree {
    let read = |entry: fs::DirEntry| -> Vec<_> {
        let name = Path::new(&entry.file_name()).to_owned();
        match fs::read(entry.path()) {
            Ok(bytes) => vec![(name, bytes)],
            Err(_) => read_tree(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)).collect(),
        }
    };
    fs::read_dir(dir).unwrap().flatten().flat_map(read).collect()
}

pub fn write_tree(dir: &Path, tree: &Tree) {
    for (path, bytes) in tree {
        fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
        fs::write(dir.join(path), bytes).unwrap();
    }
}

pub fn launch_on(tree: &Tree, flags: &[&str]) -> (Launch, TempDir) {
    let dir = TempDir::new().unwrap();
    write_tree(dir.path(), tree);
    (Launch::new(&[&["--data-dir", dir.path().to_str().unwrap()], flags].concat()), dir)
}

fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(path, text)| (path.into(), text.as_bytes().to_vec())).collect()
}

const CATALOG: &str = "namespaces/default/logs/__cluster_metadata-0/00000000000000000000.log";
const CHECKPOINT: &str = "namespaces/default/logs/__cluster_metadata-0/checkpoint.json";

#[test]
fn a_newer_or_foreign_directory_is_refused_untouched() {
    let newer = [("penstock.format", "2\n"), ("namespaces/default/logs/future", "data")];
    for (files, why) in [
        (&newer[..], "has data format \"2\""),
        (&[("thesis.txt", "words")], "is not a Penstock data directory"),
        (&[(".git/HEAD", "ref")], "is not a Penstock data directory"),
        (&[("meta.properties", "version=1"), ("orders-0/00000000000000000000.log", "")], "is not a Penstock"),
        (&[("namespaces/prod/deployment.yaml", "kind")], "is not a Penstock"),
        (&[("namespaces/prod/logs/app-1/out.log", "line")], "is not a Penstock"),
        (&[("tls/ca.key", "key"), ("tls/ca.pem", "certificate")], "is not a Penstock"),
        (&[(CATALOG, ""), ("thesis.txt", "words")], "is not a Penstock"),
        (&[(CATALOG, ""), (CHECKPOINT, "")], "is not a Penstock"),
        (&[(CATALOG, ""), (CHECKPOINT, ""), ("penstock.format", "damage")], "penstock.format is damaged"),
    ] {
        let (launch, dir) = launch_on(&tree(files), &[]);
        let failure = launch.expect_failure();
        assert!(failure.log.contains(why) && !failure.status.success(), "{failure:?}");
        assert_eq!(read_tree(dir.path()), tree(files));
    }
}

#[test]
fn a_directory_with_only_litter_is_taken() {
    let (launch, dir) = launch_on(&tree(&[(".DS_Store", ""), (".gitkeep", "")]), &[]);
    launch.start().stop();
    assert_eq!(fs::read(dir.path().join("penstock.format")).unwrap(), b"1\n");
}

#[test]
fn whatever_a_power_cut_leaves_before_the_first_flush_is_taken() {
    let mut first = Broker::with(&["--topic", "orders"]);
    let mut kafka = first.connect();
    let topic = kafka.topic("orders").unwrap();
    kafka.produce(&topic, 0, Batch::of(["a"])).unwrap();
    kafka.commit(&Member::new("billing"), &topic, 0, 1).unwrap();
    first.kill();
    let mut written = read_tree(&first.data_dir());
    // On a slow machine the first flush has come.
    written.retain(|path, _| path.starts_with("namespaces") && !path.ends_with("checkpoint.json"));
    let dirs: BTreeSet<_> = written.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    let zeroed = |(path, bytes): (&PathBuf, &Vec<u8>)| (path.clone(), vec![0; bytes.len()]);

    // Lost, empty, zeros, torn either way, and a block's former content.
    for mark in [None, Some(&b""[..]), Some(b"\0\0"), Some(b"1"), Some(b"\0\n"), Some(b"\xff\x07")] {
        let only_dirs = (0..=4).map(|depth| (Tree::new(), depth));
        for (mut files, depth) in only_dirs.chain([(written.iter().map(zeroed).collect(), 0), (written.clone(), 0)]) {
            let values = if files == written { &["a"][..] } else { &[] };
            files.extend(mark.map(|mark| ("penstock.format".into(), mark.to_vec())));
            let (launch, dir) = launch_on(&files, &["--topic", "orders"]);
            for kept in dirs.iter().filter(|kept| kept.iter().count() <= depth) {
                fs::create_dir_all(dir.path().join(kept)).unwrap();
            }
            let broker = launch.start();
            let topic = broker.connect().topic("orders").unwrap();
            assert_eq!(broker.connect().values(&topic, 0), values, "{mark:?}");
            assert_eq!(fs::read_to_string(dir.path().join("penstock.format")).unwrap().trim(), "1");
        }
    }
}

#[test]
fn no_name_from_a_client_is_part_of_a_path_but_a_namespaces_in_lower_case() {
    let (mut broker, long) = (Broker::start(), "orders".repeat(41));
    let names = ["orders", "Orders", "ORDERS", "...", "..orders", "nul", "orders.", &long];
    let mut kafka = broker.connect();
    for name in names {
        let topic = kafka.create_topic(name, 1);
        kafka.produce(&topic, 0, Batch::of([name])).unwrap();
        kafka.commit(&Member::new("../orders\n"), &topic, 0, 1).unwrap();
    }
    kafka.init_transactions("../../orders");
    for name in [".", "..", "../orders", "a/b", "a\\b"] {
        assert!(kafka.create_topic_with(name, 1, &[]).is_err(), "{name}");
    }
    let create = |name| broker.http().post("/api/v1/namespaces", &json!({ "name": name })).status;
    assert_eq!(
        ["Shop", "SHOP", "..", "a/b", "Default"].map(|name| create(name) < 300),
        [true, false, false, false, false]
    );
    broker.stop();

    for path in read_tree(broker.dir()).keys().map(|path| path.to_str().unwrap()) {
        assert!(path == path.to_lowercase() && !path.contains("orders") && !path.contains(".."), "{path}");
    }
    broker.restart();
    let mut kafka = broker.connect();
    for name in names {
        let topic = kafka.topic(name).unwrap();
        assert_eq!(kafka.values(&topic, 0), [name]);
    }
}
