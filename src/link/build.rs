//! Has the linker put side by side the functions that every run uses.
//!
//! Linux maps 64 KiB of a program around each page that it touches, so a little code scattered through a large
//! binary makes nearly all of it resident. `hot.txt` is written by `proto-tests/trace-hot-code`. A name in it that
//! no longer exists is ignored: a stale list costs memory and nothing else.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src/link/hot.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // GNU ld and lld read such a script; mold and gold do not.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || has_own_linker {
        return Ok(());
    }
    let sections: String =
        include_str!("hot.txt").lines().map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")).collect();
    let script = PathBuf::from(variable("OUT_DIR")).join("hot.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
