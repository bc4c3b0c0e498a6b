//! Programs that make, move and remove files.

use super::{Kind, Touch, Usage, options::Options};
use crate::shell::{Shape, Word};

pub(super) fn usage(name: &str, arguments: &[Word]) -> Option<Usage> {
    let (valued, tame) = match name {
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
    let is_tame = tame.is_some_and(|flags| options.has_only(flags));
    let kind = if is_tame { Kind::Editor } else { Kind::Other };
    Some(match name {
        "cp" | "install" => transfer(kind, &options, &[Touch::Search]),
        "mv" => transfer(kind, &options, &[Touch::Write]),
        "ln" => transfer(kind, &options, &[]),
        "rm" | "rmdir" => Usage::new(kind, options.operands, Touch::Remove),
        _ => Usage::new(kind, options.operands, Touch::Write),
    })
}

/// Sources and a destination, which may be a folder that takes them under their own names.
fn transfer(kind: Kind, options: &Options, source_touches: &[Touch]) -> Usage {
    let mut sources = options.operands.clone();
    let Some(destination) = options.values("-t --target-directory").next().or_else(|| sources.pop()) else {
        return Usage::without_paths(kind);
    };
    // A glob in the last place may stand for sources too.
    let kind = if destination.is_plain() { kind } else { Kind::Other };
    let mut usage = Usage::new(kind, [destination], Touch::Write);
    for source in sources {
        usage.paths.extend(source_touches.iter().map(|touch| (source.clone(), *touch)));
        let name = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let shape = if source.shape == Shape::Glob && destination.is_plain() { Shape::Glob } else { destination.shape };
        let inside = Word::new(&format!("{}/{name}", destination.text), shape);
        usage.paths.push((Word { from_home: destination.from_home, ..inside }, Touch::Write));
    }
    usage
}
