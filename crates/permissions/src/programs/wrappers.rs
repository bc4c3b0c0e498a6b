//! Programs that run other commands.

use super::{listed, options::Options};
use crate::shell::{Word, WordKind};

/// The most wrappers around one command that are looked through.
pub(crate) const MAX_LAYERS: usize = 16;

struct Wrapper {
    valued: &'static str,
    /// How many operands come before the command.
    operands: usize,
    /// The options with which the wrapper adds nothing to what the command may do. `None` if it is never safe.
    safe: Option<&'static str>,
}

fn wrapper(name: &str) -> Option<Wrapper> {
    let (valued, operands, safe) = match name {
        "timeout" => (
            "-k -s --kill-after --signal",
            1,
            Some("-k -s -v --kill-after --signal --verbose --foreground --preserve-status"),
        ),
        "time" => ("-f -o --format --output", 0, Some("-p")),
        "nice" => ("-n --adjustment", 0, Some("-n --adjustment -0 -1 -2 -3 -4 -5 -6 -7 -8 -9")),
        "stdbuf" => ("-i -o -e --input --output --error", 0, Some("-i -o -e --input --output --error")),
        "nohup" | "command" | "builtin" => ("", 0, Some("")),
        "xargs" => ("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars", 0, Some("")),
        "env" => ("-u -C -S --unset --chdir --split-string", 0, None),
        "sudo" | "doas" => ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0, None),
        "exec" => ("-a", 0, None),
        "ionice" => ("-c -n --class --classdata", 0, None),
        "watch" => ("-n --interval", 0, None),
        "flock" => ("-w -E --timeout", 1, None),
        "chroot" | "taskset" | "chrt" => ("", 1, None),
        "setsid" | "busybox" | "unbuffer" | "!" | "{" => ("", 0, None),
        _ => return None,
    };
    Some(Wrapper { valued, operands, safe })
}

/// The command, followed by what is left as each safe wrapper is taken off.
pub(crate) fn layers(words: &[Word]) -> Vec<Vec<Word>> {
    std::iter::successors(Some(words.to_vec()), |words| strip(words)).take(MAX_LAYERS).collect()
}

fn strip(words: &[Word]) -> Option<Vec<Word>> {
    let (program, arguments) = words.split_first()?;
    let wrapper = wrapper(&program.text)?;
    let (options, rest) = Options::leading(arguments, wrapper.valued);
    let inner = rest.get(wrapper.operands..).filter(|inner| !inner.is_empty())?;
    let is_plain = words[..words.len() - inner.len()].iter().all(Word::is_plain);
    // After `time`, bash reads keywords and assignments again.
    let is_program = inner[0].assigned_name().is_none() && !listed("! { [[ coproc", &inner[0].text);
    let added = (program.text == "xargs").then(|| Word::new("$@", WordKind::Unknown));
    (options.has_only(wrapper.safe?) && is_plain && is_program).then(|| inner.iter().cloned().chain(added).collect())
}

/// Something that a command runs.
pub(crate) enum Inner<'a> {
    Words(&'a [Word]),
    Script(String),
}

/// The commands that this one visibly runs, for deny and ask rules. `input` is its here-document.
pub(crate) fn inner<'a>(words: &'a [Word], input: Option<&str>) -> Vec<Inner<'a>> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let script = |words: &[Word]| Inner::Script(words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" "));
    match program.file_name() {
        "eval" => vec![script(Options::leading(arguments, "").1)],
        "trap" => Options::leading(arguments, "").1.chunks(1).take(1).map(script).collect(),
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" => {
            let (options, rest) = Options::leading(arguments, "-o -O --rcfile --init-file");
            match options.may_have("-c") {
                true => rest.chunks(1).take(1).map(script).collect(),
                false => input.map(|input| Inner::Script(input.to_owned())).into_iter().collect(),
            }
        }
        "find" => {
            let actions = arguments.split(|word| listed("-exec -execdir -ok -okdir", &word.text)).skip(1);
            actions
                .filter_map(|action| action.split(|word| listed("; +", &word.text)).next())
                .map(Inner::Words)
                .collect()
        }
        name => {
            let Some(wrapper) = wrapper(name) else { return Vec::new() };
            let (options, rest) = Options::leading(arguments, wrapper.valued);
            let rest = rest.get(wrapper.operands..).unwrap_or_default();
            let settings = rest.iter().take_while(|word| word.text.contains('=') || word.text == "-").count();
            match (name, &rest[settings..]) {
                ("command", _) if options.may_have("-v -V") => Vec::new(),
                ("env", rest) if options.may_have("-S --split-string") => {
                    vec![script(&options.values("-S --split-string").chain(rest).cloned().collect::<Vec<_>>())]
                }
                ("watch", rest) => vec![script(rest)],
                ("flock", [flag, rest @ ..]) if flag.text == "-c" => vec![script(rest)],
                (_, rest) => vec![Inner::Words(rest)],
            }
        }
    }
}
