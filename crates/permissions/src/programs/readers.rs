//! The built-in read-only commands, and other programs that show files.

use super::{Kind, Touch, Usage, is_harmless_prefix, listed, options::Options};
use crate::shell::{Shape, Word};

/// These need a rule, but a `Read` rule that denies one of their operands stops them.
const OTHER_VIEWERS: &str = ". source awk base64 cmp comm cut hexdump jq less more nl od paste rev rg sort strings \
    tac uniq xxd";
const GREP_VALUED: &str = "-e -f -m -A -B -C -d -D --regexp --file --max-count --after-context --before-context \
    --context --directories --devices --include --exclude --exclude-from --exclude-dir --label --binary-files \
    --group-separator";
const FIND_ACTIONS: &str = "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls";

pub(super) fn usage(name: &str, arguments: &[Word]) -> Option<Usage> {
    let harmless_if = |is_harmless| Usage::without_paths(if is_harmless { Kind::Reader } else { Kind::Other });
    Some(match name {
        "echo" | "pwd" | "which" | "true" | "false" | ":" => harmless_if(true),
        "command" => harmless_if(arguments.first().is_some_and(|flag| listed("-v -V", &flag.text))),
        "export" => harmless_if(!arguments.is_empty() && arguments.iter().all(is_harmless_prefix)),
        "test" | "[" | "[[" => harmless_if(is_inert_test(name, arguments)),
        "cat" | "head" | "tail" => files(arguments, Touch::Read, ""),
        "wc" => files(arguments, Touch::Read, "--files0-from"),
        "diff" => files(arguments, Touch::Compare, "-X --exclude-from --from-file --to-file"),
        "stat" => files(arguments, Touch::List, ""),
        "ls" => files(arguments, Touch::List, "-L --dereference").or_here(Touch::List),
        "du" => files(arguments, Touch::List, "-L -X --dereference --exclude-from --files0-from").or_here(Touch::List),
        "grep" => grep(arguments),
        "find" => find(arguments),
        _ if listed(OTHER_VIEWERS, name) => Usage { kind: Kind::Other, ..files(arguments, Touch::Read, "") },
        _ => return None,
    })
}

/// A program whose operands are files. The value of an option counts as one too, which errs on the safe side.
fn files(arguments: &[Word], touch: Touch, roaming: &str) -> Usage {
    let options = Options::anywhere(arguments, "");
    let kind = if options.is_unclear || options.may_have(roaming) { Kind::RoamingReader } else { Kind::Reader };
    let mut usage = Usage::new(kind, options.operands.iter().copied(), touch);
    // If the only operands are really values, as in `ls -I x`, the current folder is listed.
    if touch == Touch::List && arguments.windows(2).any(|pair| pair[0].text.starts_with('-')) {
        let is_absolute = options.operands.iter().all(|operand| operand.text.starts_with('/'));
        usage.paths.extend((!is_absolute).then(|| (Word::new(".", Shape::Plain), touch)));
    }
    usage
}

fn grep(arguments: &[Word]) -> Usage {
    let options = Options::anywhere(arguments, GREP_VALUED);
    let has_pattern_operand = !options.may_have("-e -f --regexp --file");
    let skipped = usize::from(has_pattern_operand && options.operands.first().is_some_and(|first| first.is_plain()));
    let follows_links = options.may_have("-R -S --dereference-recursive");
    let is_recursive = follows_links || options.may_have("-r -d --recursive --directories");
    let is_unclear = options.is_unclear || arguments.iter().any(|word| word.shape == Shape::Unknown);
    let kind = if follows_links || is_unclear { Kind::RoamingReader } else { Kind::Reader };
    let files = options.operands[skipped..].iter().copied();
    let mut usage = match is_recursive {
        true => Usage::new(kind, files, Touch::Search).or_here(Touch::Search),
        false => Usage::new(kind, files, Touch::Read),
    };
    let lists = options.flags.iter().filter(|flag| flag.name != "--exclude" && flag.may_be("-f --file --exclude-from"));
    usage.paths.extend(lists.filter_map(|flag| Some((flag.value.clone()?, Touch::Read))));
    usage
}

fn find(arguments: &[Word]) -> Usage {
    let has = |list| arguments.iter().any(|word| listed(list, &word.text));
    let kind = if has(FIND_ACTIONS) || arguments.iter().any(Word::may_hide_option) {
        Kind::Deceptive
    } else if has("-L -H -P -D -f -- -follow -files0-from") || arguments.iter().any(|word| word.text.starts_with("-O"))
    {
        Kind::RoamingReader
    } else {
        Kind::Reader
    };
    let starts = arguments.iter().take_while(|word| !word.text.starts_with('-') && !listed("( !", &word.text));
    let mut usage = Usage::new(kind, starts, Touch::List).or_here(Touch::List);
    if has("-delete") {
        usage.paths.iter_mut().for_each(|path| path.1 = Touch::Write);
    }
    let outputs = arguments.windows(2).filter(|pair| listed("-fprint -fprint0 -fprintf -fls", &pair[0].text));
    usage.paths.extend(outputs.map(|pair| (pair[1].clone(), Touch::Write)));
    usage
}

/// `-v` and, between double brackets, the comparisons of numbers evaluate subscripts, which can hold commands.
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
