//! Programs that make, move and remove files.

use super::{
    Effects,
    PathAccess::{self, *},
    ProgramKind::{self, *},
    options::Options,
};
use crate::shell::{Word, WordKind};

pub(super) fn effects(name: &str, arguments: &[Word]) -> Option<Effects> {
    let (valued, safe) = match name {
        "mkdir" => ("-m --mode", Some("-p -v -m --parents --verbose --mode")),
        "touch" => ("-d -t -r --date --reference", Some("-a -c -m -d -t --no-create --date")),
        "rm" => ("", Some("-r -R -f -d -v --recursive --force --dir --verbose")),
        "rmdir" => ("", Some("-v --verbose --ignore-fail-on-non-empty")),
        "mv" => ("-t -S --target-directory --suffix", Some("-f -n -u -v --force --no-clobber --verbose")),
        "cp" => ("-t -S --target-directory --suffix", Some("-r -R -a -p -f -n -u -v --recursive --force --verbose")),
        "ln" | "install" => ("-t -S -m -o -g --target-directory", None),
        "truncate" => ("-s -r --size --reference", None),
        "tee" | "unlink" | "shred" | "chmod" | "chown" => ("", None),
        _ => return None,
    };
    let options = Options::anywhere(arguments, valued);
    let is_safe = safe.is_some_and(|flags| options.has_only(flags));
    let kind = if is_safe { Editor } else { Other };
    Some(match name {
        "cp" | "install" => transfer(kind, &options, &[Search]),
        "mv" => transfer(kind, &options, &[Write, Search]),
        "ln" => transfer(kind, &options, &[]),
        "rm" | "rmdir" => Effects::new(kind, options.operands, Remove),
        _ => Effects::new(kind, options.operands, Write),
    })
}

/// The effects of a command such as `cp`. Its destination may be a folder, which takes the sources under their own
/// names.
fn transfer(kind: ProgramKind, options: &Options, source_accesses: &[PathAccess]) -> Effects {
    let mut sources = options.operands.clone();
    let Some(destination) = options.values("-t --target-directory").next().or_else(|| sources.pop()) else {
        return Effects::without_paths(kind);
    };
    // A glob in the last place may stand for sources too.
    let kind = if destination.is_plain() { kind } else { Other };
    let mut effects = Effects::new(kind, [destination], Write);
    for source in sources {
        effects.paths.extend(source_accesses.iter().map(|access| (source.clone(), *access)));
        let name = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let kind =
            if source.kind == WordKind::Glob && destination.is_plain() { WordKind::Glob } else { destination.kind };
        let inside = Word::new(&format!("{}/{name}", destination.text), kind);
        effects.paths.push((Word { from_home: destination.from_home, ..inside }, Write));
    }
    effects
}
