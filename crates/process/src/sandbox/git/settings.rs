//! Which changes to a git configuration file may stay.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    config::{Key, Setting, parse},
    search::{path_of, pointer_target},
};

/// Settings that name no program and no file, by section. `.*` stands for any subsection, and `*` for any name.
const HARMLESS: [(&str, &str); 25] = [
    ("advice", "*"),
    ("author", "name email"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    ("branch.*", "merge rebase description"),
    ("color", "*"),
    ("color.*", "*"),
    ("commit", "gpgsign cleanup verbose"),
    ("committer", "name email"),
    (
        "core",
        "repositoryformatversion bare filemode symlinks ignorecase precomposeunicode logallrefupdates autocrlf eol \
         safecrlf quotepath abbrev whitespace longpaths sparsecheckout sparsecheckoutcone untrackedcache",
    ),
    ("diff", "algorithm renames renamelimit"),
    ("extensions", "objectformat refstorage worktreeconfig relativeworktrees"),
    ("fetch", "prune prunetags"),
    ("gc", "auto autodetach"),
    ("index", "sparse version"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion"),
    ("maintenance", "auto"),
    ("merge", "ff conflictstyle renames renamelimit"),
    ("pull", "ff rebase"),
    ("push", "default autosetupremote followtags"),
    ("rebase", "autosquash autostash updaterefs"),
    ("remote.*", "fetch tagopt prune promisor partialclonefilter"),
    ("submodule.*", "active branch ignore shallow"),
    ("tag", "gpgsign sort"),
    ("user", "name email useconfigonly"),
];

/// `now` with every change since `before` undone, but for the harmless ones. Also gives the names of those undone.
/// `None` if either text is malformed.
pub(super) fn undo_changes(file: &Path, before: &[u8], now: &[u8]) -> Option<(Vec<u8>, BTreeSet<String>)> {
    let (old, new) = (parse(before)?, parse(now)?);
    let (old_values, new_values) = (values_by_key(&old), values_by_key(&new));
    let changed = old_values.keys().chain(new_values.keys()).filter(|key| old_values.get(*key) != new_values.get(*key));
    let (kept, undone): (BTreeSet<&Key>, BTreeSet<&Key>) = changed.copied().partition(|key| {
        let (old, new) = (old_values.get(key), new_values.get(key));
        // A new address for a known remote would send the job's next push, and its token, elsewhere.
        let moves_remote = key.name == "url" && old.is_some() && new.is_some();
        let is_allowed = |value: &Option<&[u8]>| is_harmless(file, key, value.unwrap_or_default());
        !moves_remote && new.or(old).is_some_and(|values| values.iter().all(is_allowed))
    });
    // A subsection is left out, since it may be a URL with a password.
    let name = |key: &&Key| format!("{}{}.{}", key.section, if key.subsection.is_some() { ".*" } else { "" }, key.name);
    let names = undone.iter().map(name).collect();
    if undone.is_empty() || kept.is_empty() {
        return Some((if undone.is_empty() { now } else { before }.to_vec(), names));
    }
    let (mut text, mut copied) = (Vec::new(), 0);
    for setting in new.iter().filter(|setting| undone.contains(&setting.key)) {
        text.extend(&now[copied..setting.span.start]);
        text.push(b'\n');
        copied = setting.span.end;
    }
    text.extend(&now[copied..]);
    // Two, because a last line that ends in a backslash takes in the next.
    text.extend(b"\n\n");
    text.extend(old.iter().filter(|setting| undone.contains(&setting.key)).flat_map(Setting::to_text));
    Some((text, names))
}

fn values_by_key(settings: &[Setting]) -> BTreeMap<&Key, Vec<Option<&[u8]>>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for setting in settings {
        values.entry(&setting.key).or_default().push(setting.value.as_deref());
    }
    values
}

fn is_harmless(file: &Path, key: &Key, value: &[u8]) -> bool {
    let section = format!("{}{}", key.section, if key.subsection.is_some() { ".*" } else { "" });
    match (&*section, &*key.name) {
        ("remote.*" | "submodule.*", "url") | ("branch.*", "remote") => is_plain_address(value),
        ("submodule", "active") => true,
        ("submodule.*", "update") => matches!(value, b"checkout" | b"merge" | b"rebase" | b"none"),
        // A submodule names its own working tree so. Any other folder would be overwritten by the next checkout.
        ("core", "worktree") => file.parent().is_some_and(|git_folder| {
            pointer_target(&git_folder.join(path_of(value)).join(".git")).is_some_and(|target| target == git_folder)
        }),
        (section, name) => HARMLESS
            .iter()
            .any(|(known, names)| *known == section && names.split(' ').any(|known| known == name || known == "*")),
    }
}

/// Git runs a helper program for `name::address` and for a scheme that it does not know.
fn is_plain_address(value: &[u8]) -> bool {
    let address = String::from_utf8_lossy(value);
    let has_known_scheme =
        address.split_once("://").is_none_or(|(scheme, _)| ["https", "http", "ssh", "git", "file"].contains(&scheme));
    has_known_scheme && !address.contains("::") && !address.starts_with('-')
}
