//! Commands that print a program's version.
//!
//! An unknown program may ignore its arguments and do its work, and `yarn`, `pnpm`, `mvn`, `gradle` and `pytest` run
//! the checkout's code first. So only the programs listed here are asked without a rule.

use super::{Effects, PathAccess, ProgramKind::Reader, listed};
use crate::shell::Word;

/// Each spelling of the question, with the programs that know it. Names may end in a version, as `python3.12` does.
const QUESTIONS: [(&str, &str); 5] = [
    (
        "--version",
        "agent awk bash bun c++ cargo cc clang clang++ cmake curl deno diff docker find g++ gawk gcc gdb gh git grep \
         gzip java javac jq kubectl ld ls make meson mypy mysql ninja node npm npx perl php pip pkg-config podman \
         protoc psql python rg ruby ruff rustc rustup sed shellcheck sort sqlite tar tsc uv wget xz zsh",
    ),
    ("-V", "cargo pip python rustc"),
    ("-v", "node npm perl php ruby"),
    ("-version", "ffmpeg java javac"),
    ("version", "go openssl"),
];

pub(super) fn effects(name: &str, arguments: &[Word]) -> Option<Effects> {
    let [question] = arguments else { return None };
    let name = name.trim_end_matches(|ch: char| ch.is_ascii_digit() || ch == '.');
    QUESTIONS.iter().find(|(spelling, programs)| *spelling == question.text && listed(programs, name))?;
    let effects = Effects::without_paths(Reader);
    Some(if listed("cargo rustc rustup", name) { effects.or_cwd(PathAccess::Toolchain) } else { effects })
}
