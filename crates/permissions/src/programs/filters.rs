//! Filters and inspectors that only read, each with the options under which that holds. Any other option, such as
//! `sort -o` or `rg --pre`, needs a rule.

use super::{Effects, PathAccess::*, ProgramKind::*, listed, options::Options};
use crate::shell::{Word, WordKind};

struct Filter {
    names: &'static str,
    operands: Operands,
    /// The allowed options that take no value.
    flags: &'static str,
    /// The allowed options that take a value, which is never a file.
    valued: &'static str,
}

/// What a program takes its operands for.
#[derive(Clone, Copy, PartialEq)]
enum Operands {
    None,
    /// Files that it reads.
    Files,
    /// One file that it reads. A second one would be written.
    OneFile,
    /// Paths whose names or sizes it shows.
    Paths,
    /// A pattern, and then the files and folders to search.
    PatternAndTrees,
}

/// Programs that open no file and change nothing, whatever their arguments.
const TEXT_ONLY: &str = ": arch basename dirname echo exit expr false groups id nproc pwd seq sleep tr true type \
    uname which whoami";

/// Programs that do not parse as `getopt` does, so that each option must be a word of its own.
const WITHOUT_CLUSTERS: &str = "tree xxd";

const fn filter(names: &'static str, operands: Operands, flags: &'static str, valued: &'static str) -> Filter {
    Filter { names, operands, flags, valued }
}

#[rustfmt::skip]
const FILTERS: &[Filter] = &[
    filter("base32 base64", Operands::OneFile, "-d --decode", "-w --wrap"),
    filter("b2sum cksum md5sum sha1sum sha224sum sha256sum sha384sum sha512sum", Operands::Files, "-b -t --tag", ""),
    filter("cmp", Operands::Files, "-b -l -s --quiet --silent --verbose", "-n --bytes"),
    filter("column", Operands::Files, "-t -x --table", "-c -s --separator"),
    filter("comm", Operands::Files, "-1 -2 -3 -z --total", ""),
    filter("cut", Operands::Files, "-s -z --complement --only-delimited",
        "-b -c -d -f --bytes --characters --delimiter --fields --output-delimiter"),
    filter("df", Operands::Paths, "-H -P -T -h -i -k -m --human-readable", ""),
    filter("expand unexpand", Operands::Files, "", "-t --tabs"),
    filter("file", Operands::Files, "-L -b -h -i -k --brief --mime --mime-encoding --mime-type", ""),
    filter("fold", Operands::Files, "-b -s --spaces", "-w --width"),
    filter("free", Operands::None, "-b -g -h -k -m -t", ""),
    filter("hexdump", Operands::Files, "-C -b -c -d -o -v -x", "-n -s"),
    filter("hostname uptime", Operands::None, "", ""),
    filter("join", Operands::Files, "-i --header", "-1 -2 -a -e -j -t -v"),
    filter("nl", Operands::Files, "-p", "-b -i -n -s -v -w --body-numbering --number-format --number-width"),
    filter("od", Operands::Files, "-a -b -c -d -o -v -x", "-A -N -j -t"),
    filter("paste", Operands::Files, "-s -z --serial", "-d --delimiters"),
    filter("readlink realpath", Operands::Paths, "-e -f -m -n -s --canonicalize", ""),
    filter("rev tac", Operands::Files, "", ""),
    filter("rg", Operands::PatternAndTrees,
        "-. -0 -F -H -I -N -P -S -U -a -b -c -i -l -n -o -p -q -s -u -v -w -x --case-sensitive --column --count \
         --count-matches --files --files-with-matches --files-without-match --fixed-strings --heading --hidden \
         --ignore-case --invert-match --json --line-number --line-regexp --multiline --multiline-dotall --no-filename \
         --no-heading --no-ignore --no-ignore-vcs --no-line-number --no-messages --null --only-matching --pcre2 --quiet \
         --smart-case --stats --text --trim --vimgrep --with-filename --word-regexp",
        "-A -B -C -M -T -d -e -g -m -r -t --after-context --before-context --color --context --glob --iglob \
         --max-columns --max-count --max-depth --max-filesize --regexp --replace --sort --sortr --type --type-not"),
    filter("shasum", Operands::Files, "-b -t --tag", "-a --algorithm"),
    filter("sort", Operands::Files,
        "-C -M -R -V -b -c -d -f -g -h -i -m -n -r -s -u -z --check --general-numeric-sort --human-numeric-sort \
         --ignore-case --numeric-sort --reverse --stable --unique --version-sort",
        "-k -t --field-separator --key"),
    filter("tree", Operands::Paths, "-C -F -a -d -f -h -i -n -p -s --dirsfirst --gitignore --noreport --prune",
        "-I -L -P"),
    filter("uniq", Operands::OneFile, "-D -c -d -i -u -z --count --ignore-case --repeated --unique", "-f -s -w"),
    filter("xxd", Operands::OneFile, "-a -b -e -i -p -u", "-c -g -l -s"),
];

pub(super) fn effects(name: &str, arguments: &[Word]) -> Option<Effects> {
    if listed(TEXT_ONLY, name) {
        return Some(Effects::without_paths(Reader));
    }
    Some(find(name)?.effects(name, arguments))
}

pub(super) fn is_listed(name: &str) -> bool {
    find(name).is_some()
}

/// The options of a listed program, as that program parses them.
pub(super) fn options<'a>(name: &str, arguments: &'a [Word]) -> Option<Options<'a>> {
    Some(Options::anywhere(arguments, find(name)?.valued))
}

fn find(name: &str) -> Option<&'static Filter> {
    FILTERS.iter().find(|filter| listed(filter.names, name))
}

impl Filter {
    fn effects(&self, name: &str, arguments: &[Word]) -> Effects {
        let options = Options::anywhere(arguments, self.valued);
        let allows = |option: &str| listed(self.flags, option) || listed(self.valued, option);
        let stands_alone = |word: &Word| !word.text.starts_with('-') || allows(&word.text);
        let mut is_safe = !options.is_unclear
            && options.flags.iter().all(|flag| allows(&flag.name))
            && arguments.iter().all(|word| word.kind != WordKind::Unknown)
            && (!listed(WITHOUT_CLUSTERS, name) || arguments.iter().all(stands_alone));
        let operands = options.operands.iter().copied();
        let mut effects = match self.operands {
            Operands::None => {
                is_safe &= options.operands.is_empty();
                Effects::without_paths(Reader)
            }
            Operands::Files => Effects::new(Reader, operands, Read),
            Operands::OneFile => {
                let rest = Options::leading(arguments, self.valued).1;
                is_safe &= rest.len() <= 1 && rest.iter().all(|word| word.kind != WordKind::Glob);
                Effects::new(Reader, operands, Read)
            }
            Operands::Paths => Effects::new(Reader, operands, List).or_cwd(List),
            Operands::PatternAndTrees => {
                let has_pattern = !options.flags.iter().any(|flag| listed("-e --regexp --files", &flag.name));
                is_safe &= !has_pattern || options.operands.first().is_some_and(|pattern| pattern.is_plain());
                let access = if options.has("--files") { List } else { Search };
                Effects::new(Reader, operands.skip(has_pattern.into()), access).or_cwd(access)
            }
        };
        if matches!(self.operands, Operands::Files | Operands::Paths) {
            // The BSD programs take all that follows the first operand for files.
            let late = Options::anywhere(Options::leading(arguments, self.valued).1, self.valued);
            let access = if self.operands == Operands::Files { Read } else { List };
            effects.paths.extend(late.flags.into_iter().filter_map(|flag| Some((flag.value?, access))));
        }
        Effects { kind: if is_safe { Reader } else { Other }, ..effects }
    }
}
