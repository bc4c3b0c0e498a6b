use super::{Effects, PathAccess::*, ProgramKind::*, listed, options::Options};
use crate::shell::{Word, WordKind};

const GLOBAL_VALUED: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
const READING: &str = "status log diff show blame grep shortlog describe rev-parse rev-list ls-files ls-tree \
    cat-file diff-tree merge-base name-rev show-ref for-each-ref count-objects version check-ignore cherry show-branch";
/// Options that write a file, run a program or read a file that is no operand.
const UNSAFE: &str = "--output --ext-diff --textconv --filters --open-files-in-pager --show-signature --help -O \
    --no-index --contents --exclude-from --exclude-per-directory --ignore-revs-file --file --pathspec-from-file";
/// Safe options that look like abbreviations of those in `UNSAFE`.
const LOOKALIKES: &str = "--text --filter --exclude --ignore-rev";
const LISTING: &str = "-a -r -v -l -n -i --all --remotes --verbose --list --show-current --contains --no-contains \
    --merged --no-merged --points-at --sort --format --color --no-color --ignore-case";

/// The sections of git's configuration that hold no credentials.
const PLAIN_SECTIONS: &str = "user core init branch remote pull push commit";

/// The words from the subcommand on.
pub(crate) fn subcommand(arguments: &[Word]) -> &[Word] {
    Options::leading(arguments, GLOBAL_VALUED).1
}

pub(super) fn effects(arguments: &[Word]) -> Effects {
    let (global, rest) = Options::leading(arguments, GLOBAL_VALUED);
    let Some((subcommand, rest)) = rest.split_first() else {
        return Effects::without_paths(if global.has_only("--version") { Reader } else { Other });
    };
    let name = subcommand.text.as_str();
    let options = Options::anywhere(rest, if listed("log show", name) { "-S -G" } else { "" });
    let folders: Vec<&Word> = global.values("-C").collect();
    // Without `-e`, the first operand of `git grep` is its pattern.
    let mut pathspecs = options.operands.iter().skip(usize::from(!options.may_have("-e")));
    let is_safe = global.has_only("-C -P --no-pager --no-optional-locks")
        && folders.len() <= 1
        && !rest.iter().any(Word::may_hide_option)
        && !rest.iter().any(|word| is_unsafe_option(name, word))
        && !(name == "grep" && pathspecs.any(|word| may_match_above(&word.text)))
        && only_reads(name, rest, &options);

    let here = Word::new(".", WordKind::Plain);
    let folder = folders.first().copied().unwrap_or(&here);
    let within = |path: &Word, text: &str| match text.starts_with('/') || path.from_home {
        true => path.clone(),
        false => Word { from_home: folder.from_home, ..Word::new(&format!("{}/{text}", folder.text), path.kind) },
    };
    let mut effects = Effects::new(if is_safe { Reader } else { Other }, [folder], Repository);
    if listed(READING, name) {
        let access = match name {
            "grep" => Search,
            _ if listed("diff show blame cat-file log", name) => Read,
            _ => List,
        };
        for operand in &options.operands {
            // `git diff` compares any two files, even outside a repository.
            effects.paths.push((within(operand, &operand.text), access));
            if let Some((_, file)) = operand.text.split_once(':').filter(|_| listed("show cat-file", name)) {
                effects.paths.push((within(operand, file), access));
            }
        }
        effects.paths.extend((name == "grep").then(|| (folder.clone(), Search)));
        effects.paths.extend(options.values("--output").map(|file| (within(file, &file.text), Write)));
    }
    effects
}

/// Whether this may be a pathspec that git itself expands to files above the current folder.
fn may_match_above(text: &str) -> bool {
    let may_leave = text.starts_with('/') || text.contains("../");
    let only_narrows = [":!", ":^", ":(exclude)"].iter().any(|magic| text.starts_with(magic));
    !only_narrows && (text.starts_with(':') || (may_leave && text.contains(['*', '?', '[', '\\'])))
}

/// Whether a word is an unsafe option. Each is read alone, since any word, even `--`, may be the previous option's
/// value.
fn is_unsafe_option(subcommand: &str, word: &Word) -> bool {
    let options = Options::anywhere(std::slice::from_ref(word), if subcommand == "log" { "-S -G" } else { "" });
    let file_options = match subcommand {
        "grep" => "-f",
        "blame" => "-S",
        "ls-files" => "-X",
        _ => "",
    };
    options
        .flags
        .iter()
        .any(|flag| !listed(LOOKALIKES, &flag.name) && (flag.may_be(UNSAFE) || flag.may_be(file_options)))
}

fn only_reads(subcommand: &str, arguments: &[Word], options: &Options) -> bool {
    let first = arguments.first().map(|word| word.text.as_str());
    match subcommand {
        "branch" | "tag" => {
            let lists = matches!(first, Some("-l" | "--list"))
                || options.flags.iter().any(|flag| listed("--contains --merged --no-merged --points-at", &flag.name))
                    && !options.may_have("--format --sort");
            options.has_only(LISTING)
                && (options.operands.is_empty() || lists)
                && (subcommand == "branch" || !options.may_have("-a -v"))
        }
        "remote" => first == Some("get-url") || (options.operands.is_empty() && options.has_only("-v --verbose")),
        "config" => {
            let is_plain_key = |key: &Word| {
                key.is_plain() && key.text.split_once('.').is_some_and(|(section, _)| listed(PLAIN_SECTIONS, section))
            };
            let operands = &options.operands[usize::from(first == Some("get"))..];
            options.has_only("--get --get-all --global --local")
                && matches!(operands, [key] if is_plain_key(key) && arguments.last().is_some_and(is_plain_key))
        }
        "symbolic-ref" => {
            options.has_only("-q --quiet --short") && matches!(options.operands[..], [name] if name.is_plain())
        }
        "stash" => matches!(first, Some("list" | "show")),
        "worktree" => first == Some("list"),
        "reflog" => first == Some("show") || options.operands.is_empty(),
        "describe" => !options.may_have("--dirty --broken"),
        _ => listed(READING, subcommand),
    }
}
