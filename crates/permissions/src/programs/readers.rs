//! Programs that read with all but a few of their options, and other programs that show files.

use super::{
    Effects,
    PathAccess::{self, *},
    ProgramKind::*,
    is_harmless_prefix, listed,
    options::Options,
};
use crate::shell::{Word, WordKind};

/// Programs that show files and need an allow rule. They are listed so that a `Read` deny rule can stop them.
const OTHER_VIEWERS: &str = ". source less more strings";
pub(super) const GREP_VALUED: &str = "-X -e -f -m -A -B -C -d -D --regexp --file --max-count --after-context --before-context \
    --context --directories --devices --include --exclude --exclude-from --exclude-dir --label --binary-files \
    --group-separator";
const FIND_ACTIONS: &str = "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls";

pub(super) fn effects(name: &str, arguments: &[Word]) -> Option<Effects> {
    let harmless_if = |is_harmless| Effects::without_paths(if is_harmless { Reader } else { Other });
    Some(match name {
        "command" => harmless_if(arguments.first().is_some_and(|flag| listed("-v -V", &flag.text))),
        "export" => harmless_if(!arguments.is_empty() && arguments.iter().all(is_harmless_prefix)),
        "test" | "[" | "[[" => harmless_if(is_inert_test(name, arguments)),
        "cat" | "head" | "tail" => files(arguments, Read, ""),
        "wc" => files(arguments, Read, "--files0-from"),
        "diff" => files(arguments, Follow, "-X --exclude-from --from-file --to-file"),
        "stat" => files(arguments, List, ""),
        "ls" => files(arguments, List, "-L --dereference").or_cwd(List),
        "du" => files(arguments, List, "-L -X --dereference --exclude-from --files0-from").or_cwd(List),
        "grep" => grep(arguments),
        "find" => find(arguments),
        _ if listed(OTHER_VIEWERS, name) => Effects { kind: Other, ..files(arguments, Read, "") },
        _ => return None,
    })
}

/// A program whose operands are files. The value of an option counts as one too, which errs on the safe side.
fn files(arguments: &[Word], access: PathAccess, unbounded: &str) -> Effects {
    let options = Options::anywhere(arguments, "");
    // Each word is read alone, since `--` may be the previous option's value.
    let is_unbounded = arguments.chunks(1).any(|word| Options::anywhere(word, "").may_have(unbounded));
    let kind = if options.is_unclear || is_unbounded { UnboundedReader } else { Reader };
    let mut effects = Effects::new(kind, options.operands.iter().copied(), access);
    // If the only operands are really values, as in `ls -I x`, the current folder is listed.
    if access == List && arguments.windows(2).any(|pair| pair[0].text.starts_with('-')) {
        let is_absolute = options.operands.iter().all(|operand| operand.text.starts_with('/'));
        effects.paths.extend((!is_absolute).then(|| (Word::new(".", WordKind::Plain), access)));
    }
    effects
}

fn grep(arguments: &[Word]) -> Effects {
    let options = Options::anywhere(arguments, GREP_VALUED);
    let has_pattern_operand = !options.may_have("-e -f --regexp --file");
    let is_pattern_plain = options.operands.first().is_some_and(|first| first.is_plain());
    let skipped = usize::from(has_pattern_operand && is_pattern_plain);
    let is_unclear = options.is_unclear || arguments.iter().any(|word| word.kind == WordKind::Unknown);
    let access = if options.may_have("-R -S --dereference-recursive") {
        Follow
    } else if options.may_have("-r -d --recursive --directories") {
        Search
    } else {
        Read
    };
    let files = options.operands[skipped..].iter().copied();
    let mut effects = Effects::new(if is_unclear { UnboundedReader } else { Reader }, files, access);
    if access != Read && options.operands.len() <= has_pattern_operand.into() {
        effects.paths.push((Word::new(".", WordKind::Plain), access));
    }
    let lists = options.flags.iter().filter(|flag| flag.name != "--exclude" && flag.may_be("-f --file --exclude-from"));
    effects.paths.extend(lists.filter_map(|flag| Some((flag.value.clone()?, Read))));
    effects
}

fn find(arguments: &[Word]) -> Effects {
    let has = |list| arguments.iter().any(|word| listed(list, &word.text));
    let kind = if has(FIND_ACTIONS) || arguments.iter().any(Word::may_hide_option) {
        NeedsExactRule
    } else if has("-L -H -P -D -f -- -follow -files0-from") || arguments.iter().any(|word| word.text.starts_with("-O"))
    {
        UnboundedReader
    } else {
        Reader
    };
    let starts = arguments.iter().take_while(|word| !word.text.starts_with('-') && !listed("( !", &word.text));
    let mut effects = Effects::new(kind, starts, List).or_cwd(List);
    if has("-delete") {
        effects.paths.iter_mut().for_each(|path| path.1 = Write);
    }
    let outputs = arguments.windows(2).filter(|pair| listed("-fprint -fprint0 -fprintf -fls", &pair[0].text));
    effects.paths.extend(outputs.map(|pair| (pair[1].clone(), Write)));
    effects
}

/// Whether a test runs nothing. `-v`, and numeric comparisons in `[[ ]]`, evaluate subscripts, which can hold commands.
fn is_inert_test(name: &str, arguments: &[Word]) -> bool {
    let evaluating = if name == "[[" { "-v -eq -ne -lt -le -gt -ge" } else { "-v" };
    let is_one_word = |word: &Word| {
        word.is_plain() || word.raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"')).is_some_and(is_one_string)
    };
    let may_form_test = |pair: &[Word]| !pair[0].is_plain() && (!pair[1].is_plain() || pair[1].text.contains('['));
    arguments.iter().all(|word| is_one_word(word) && !listed(evaluating, &word.text))
        && !arguments.windows(2).any(may_form_test)
}

fn is_one_string(inside_quotes: &str) -> bool {
    !inside_quotes.contains(['"', '@'])
}
