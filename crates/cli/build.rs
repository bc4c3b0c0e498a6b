//! Has the linker put the functions that an ordinary run calls next to each other.
//!
//! The kernel maps code in runs of 64 KiB, so scattered over the binary they would keep most of it resident.
//! `cargo xtask hot-functions` writes the list. A name that is stale or missing costs memory and nothing else.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // GNU ld and lld, the defaults, can insert a section. Linkers that users choose, such as mold and gold, cannot.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || flags.contains("link");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || has_own_linker {
        return Ok(());
    }
    let names = fs::read_to_string("hot-functions.txt")?;
    let sections: String = names.lines().map(|name| format!(".text.{name}* .text.unlikely.{name}*\n")).collect();
    let script = Path::new(&variable("OUT_DIR")).join("hot.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
