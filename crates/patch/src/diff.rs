//! Makes a patch, and proves it: real `git apply` is run on a copy of the changed files' bases, and what it writes is
//! compared with the work byte for byte.
//!
//! `git apply` converts a file as `git add` would, patches it, and converts it as a checkout would. So where a filter or
//! a line-end rule applies, either side of a file can be given as git stores it or as it is on disk. Those forms are
//! tried in turn.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::PathBuf,
};

use agent_process::Command;

use crate::{
    Error,
    conversion::{Conversion, conversions},
    git::{self, MAX_OUTPUT, TempRepo},
    literal,
    record::Change,
    repo_path::RepoPath,
    tracked_tree::{MAX_FILE, TrackedTree},
    tree::Tree,
    version::{Mode, ObjectId, Version, id_of, same, size_of},
};

const ATTRIBUTES: &[u8] = b".gitattributes";
const UNKNOWN_BASE: &str = "what it held at the start is not known: it was ignored, unreadable or too large to read";
const UNREADABLE: &str = "it cannot be read, is still being written, or is over 256 MiB";
const REFUSED: &str =
    "it needs a filter that only the checkout's git configuration names, which --trust-project allows";
const CONVERTED: &str =
    "git apply would not write it as the run left it, because of a line-end rule, a filter or its name";

struct File<'a> {
    name: &'a RepoPath,
    change: &'a Change,
    conversion: Conversion,
    /// The pairs of blobs that are left to try, the next one last.
    forms: Vec<(Option<ObjectId>, Option<ObjectId>)>,
    /// Whether the base is given by its id alone.
    is_literal: bool,
}

pub(crate) struct Diff<'a> {
    tracked: &'a TrackedTree,
    scratch: TempRepo<'a>,
    /// The `.gitattributes` files of the starting tree that bear on the changed files.
    attributes: BTreeMap<RepoPath, Vec<u8>>,
    files: Vec<File<'a>>,
    /// The files that no patch can hold, by the reason.
    faults: BTreeMap<&'static str, Vec<&'a RepoPath>>,
    folders_made: std::cell::Cell<usize>,
    trees: Option<[String; 2]>,
}

impl<'a> Diff<'a> {
    pub(crate) fn new(tracked: &'a TrackedTree, changes: &'a BTreeMap<RepoPath, Change>) -> Result<Self, Error> {
        let is_attributes = |name: &RepoPath| name.split().1 == ATTRIBUTES;
        let may_convert =
            changes.keys().any(|name| is_attributes(name) || tracked.base.may_convert(&tracked.git, name));
        let scratch = if may_convert { tracked.git.scratch_with_filters() } else { tracked.git.scratch() }?;
        let (attributes, files, faults, folders_made) = Default::default();
        let mut diff = Self { tracked, scratch, attributes, files, faults, folders_made, trees: None };
        let mut kinds = vec![Conversion::None; changes.len()];
        if may_convert {
            diff.read_attributes(changes)?;
            let names: Vec<_> = changes.keys().collect();
            kinds = conversions(&diff.scratch, &tracked.git.settings, &diff.new_tree()?.top, &names)?;
        }
        for ((name, change), conversion) in changes.iter().zip(kinds) {
            let is_link = [&change.base, &change.now].into_iter().flatten().all(|side| side.mode == Mode::Link);
            let conversion = if is_link { Conversion::None } else { conversion };
            diff.files.push(File { name, change, conversion, forms: Vec::new(), is_literal: false });
        }
        diff.write_objects()?;
        Ok(diff)
    }

    fn read_attributes(&mut self, changes: &BTreeMap<RepoPath, Change>) -> Result<(), Error> {
        let folders: BTreeSet<_> = changes.keys().flat_map(RepoPath::folders).collect();
        for name in folders.iter().map(|folder| folder.join(ATTRIBUTES)) {
            let content = match changes.get(&name).or(self.tracked.files.get(&name)) {
                None => self.tracked.tree.read(&name, MAX_FILE),
                Some(change) => match id_of(&change.base) {
                    Some(id) => self.tracked.content(&name, id, MAX_FILE, &self.tracked.git.blobs(&[id])?),
                    None => None,
                },
            };
            self.attributes.extend(content.map(|content| (name, content)));
        }
        Ok(())
    }

    fn new_folder(&self) -> Result<PathBuf, Error> {
        let folder =
            self.scratch.own().join(format!("tree-{}", self.folders_made.replace(self.folders_made.get() + 1)));
        fs::create_dir(&folder).map_err(Error::at(&folder)).map(|()| folder)
    }

    /// A working tree that holds only the attributes.
    fn new_tree(&self) -> Result<Tree, Error> {
        let tree = Tree::new(self.new_folder()?);
        self.attributes.iter().try_for_each(|(name, content)| tree.write(name, Mode::File, content))?;
        Ok(tree)
    }

    fn content(&self, name: &RepoPath, id: &ObjectId) -> Option<Vec<u8>> {
        self.tracked.content(name, id, MAX_FILE, &HashMap::new())
    }

    /// Gives git both sides of every file, in each form that may be needed.
    fn write_objects(&mut self) -> Result<(), Error> {
        let bases: Vec<_> = self.files.iter().filter_map(|file| id_of(&file.change.base)).collect();
        let in_git = self.scratch.sizes(&bases)?;
        let (blobs, mut numbers) = (Tree::new(self.new_folder()?), Vec::new());
        let mut to_clean: [(Tree, Vec<usize>); 2] = [(self.new_tree()?, Vec::new()), (self.new_tree()?, Vec::new())];
        let mut kept = Vec::new();
        for mut file in std::mem::take(&mut self.files) {
            let (mut fault, mut cleans) =
                ((file.conversion == Conversion::RefusedFilter).then_some(REFUSED), [false; 2]);
            for (side, version) in [&file.change.base, &file.change.now].into_iter().enumerate() {
                let Some(version) = version.as_ref().filter(|_| fault.is_none()) else { continue };
                let Some(id) = &version.id else {
                    fault = Some([UNKNOWN_BASE, UNREADABLE][side]);
                    continue;
                };
                let is_converted = file.conversion != Conversion::None && version.mode.is_regular();
                let stored_size = in_git.get(id).copied();
                if !is_converted && stored_size.zip(version.size).is_some_and(|(stored, on_disk)| stored != on_disk) {
                    // The file was checked out under conversion rules that no longer hold.
                    fault = Some(UNKNOWN_BASE);
                } else if stored_size.is_some() && (version.cleaned || !is_converted) {
                } else if let Some(content) = self.content(file.name, id).or_else(|| self.blob(id, stored_size)) {
                    numbers.push(RepoPath::new(numbers.len().to_string().as_bytes()));
                    blobs.write(&numbers[numbers.len() - 1], Mode::File, &content)?;
                    cleans[side] = is_converted && !version.cleaned;
                    if cleans[side] {
                        to_clean[side].0.write(file.name, Mode::File, &content)?;
                    }
                } else if side == 0 && (!is_converted || (version.cleaned && file.conversion == Conversion::OnReading))
                {
                    file.is_literal = true;
                } else {
                    fault = Some([UNKNOWN_BASE, UNREADABLE][side]);
                }
            }
            match fault {
                Some(fault) => self.faults.entry(fault).or_default().push(file.name),
                None => {
                    (0..2).filter(|side| cleans[*side]).for_each(|side| to_clean[side].1.push(kept.len()));
                    kept.push(file);
                }
            }
        }
        self.scratch.hash(&blobs.top, &["-w", "--no-filters"], &numbers)?;
        fs::remove_dir_all(&blobs.top).map_err(Error::at(&blobs.top))?;
        let mut cleaned = [HashMap::new(), HashMap::new()];
        for ((tree, indexes), cleaned) in to_clean.iter().zip(&mut cleaned) {
            let ids = self.scratch.hash(&tree.top, &["-w"], indexes.iter().map(|index| kept[*index].name))?;
            cleaned.extend(indexes.iter().copied().zip(ids));
        }
        for (index, file) in kept.iter_mut().enumerate() {
            let (old, new) = (id_of(&file.change.base).cloned(), id_of(&file.change.now).cloned());
            let [clean_old, clean_new] =
                [(0, &old), (1, &new)].map(|(side, raw)| cleaned[side].remove(&index).or(raw.clone()));
            file.forms = vec![(old, new.clone()), (clean_old.clone(), new), (clean_old, clean_new)];
            // What a filter stores may only point to content that is kept elsewhere, as with git-lfs.
            if file.conversion == Conversion::Filter || file.is_literal {
                file.forms.swap(1, 2);
            }
            file.forms.dedup();
        }
        self.files = kept;
        Ok(())
    }

    /// A blob as a checkout of the starting tree would write it under this name.
    pub(crate) fn checked_out(&self, name: &RepoPath, id: &ObjectId) -> Result<Vec<u8>, Error> {
        let mut path = std::ffi::OsString::from("--path=");
        path.push(name.path());
        let command = self.scratch.command_in(&self.new_tree()?.top).args(["cat-file", "--filters"]);
        self.scratch.run(command.arg(path).arg(id.to_string()))
    }

    /// A content that only git has, because it has been committed since.
    fn blob(&self, id: &ObjectId, size: Option<u64>) -> Option<Vec<u8>> {
        size.and_then(|_| self.tracked.git.blobs(&[id]).ok()?.remove(id))
    }

    fn with_index(&self, command: Command, side: usize) -> Command {
        command.env("GIT_INDEX_FILE", self.scratch.own().join(format!("index-{side}")))
    }

    /// The trees of the old and the new side, in the forms that are being tried.
    fn trees(&mut self) -> Result<[String; 2], Error> {
        if let Some(trees) = &self.trees {
            return Ok(trees.clone());
        }
        let tree = |side: usize| {
            let mut entries = Vec::new();
            for file in self.files.iter().filter(|file| !file.is_literal) {
                let (old, new) = file.forms.last().expect("a file with no form left fails the patch");
                if let (Some(version), Some(id)) = [(&file.change.base, old), (&file.change.now, new)][side] {
                    entries.extend(
                        [format!("{} {id}\t", version.mode.octal()).as_bytes(), file.name.bytes(), b"\0"].concat(),
                    );
                }
            }
            let _ = fs::remove_file(self.scratch.own().join(format!("index-{side}")));
            let command = || self.with_index(self.scratch.command(), side);
            self.scratch.run(command().args(["update-index", "-z", "--index-info"]).stdin(entries))?;
            Ok::<_, Error>(
                String::from_utf8_lossy(self.scratch.run(command().arg("write-tree"))?.trim_ascii()).into_owned(),
            )
        };
        Ok(self.trees.insert([tree(0)?, tree(1)?]).clone())
    }

    /// The difference for people to read: binary files by name only, and no more than `max_bytes` of whole lines.
    pub(crate) fn text(&mut self, max_bytes: usize) -> Result<String, Error> {
        let trees = self.trees()?;
        let command = self.scratch.command().args(["diff-tree", "-r", "--patch", "--find-renames"]).args(trees);
        let output = self.scratch.output(command.output_limit(2 * max_bytes))?;
        let mut bytes = if output.exit.success() { output.stdout.bytes() } else { git::stdout(&output, &[0])? };
        let unshown = self.files.iter().filter(|file| file.is_literal).map(|file| file.name);
        for name in unshown.chain(self.faults.values().flatten().copied()) {
            bytes.extend(format!("diff --git a/{name} b/{name}\nFiles a/{name} and b/{name} differ\n").bytes());
        }
        if bytes.len() > max_bytes {
            bytes.truncate(bytes[..max_bytes].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            bytes.extend(b"[The rest is too long to show.]\n");
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The patch. In a hurry, binary files are not compressed if they fit as they are.
    pub(crate) fn patch(&mut self, is_in_hurry: bool) -> Result<Vec<u8>, Error> {
        self.faults.iter().try_for_each(|(why, names)| Error::if_any(names, why))?;
        let size = |file: &File<'_>| size_of(&file.change.base) + size_of(&file.change.now);
        let is_stored = is_in_hurry && self.files.iter().map(size).sum::<u64>() < MAX_OUTPUT as u64 * 3 / 4;
        let largest =
            self.files.iter().max_by_key(|file| size(file)).map(|file| file.name.to_string()).unwrap_or_default();
        let too_large =
            || Error::Inexact(format!("it would be over {} MiB; the largest file is {largest}", MAX_OUTPUT >> 20));
        let mut patch = loop {
            let (trees, level) = (self.trees()?, if is_stored { "core.compression=0" } else { "core.compression=1" });
            let command = self.scratch.command().args(["-c", level, "diff-tree", "-r", "--patch", "--binary"]);
            let output = self.scratch.output(command.args(trees))?;
            if output.stdout.omitted() > 0 {
                return Err(too_large());
            }
            let patch = git::stdout(&output, &[0])?;
            drop(output);
            let wrong = self.wrong_files(&patch)?;
            if wrong.is_empty() {
                break patch;
            }
            let hopeless = wrong.iter().map(|index| &self.files[*index]).filter(|file| file.forms.len() == 1);
            Error::if_any(hopeless.map(|file| file.name), CONVERTED)?;
            wrong.iter().for_each(|index| drop(self.files[*index].forms.pop()));
            self.trees = None;
        };
        for File { name, change, .. } in self.files.iter().filter(|file| file.is_literal) {
            let Some(Version { mode, id: Some(id), .. }) = &change.base else { continue };
            let content = id_of(&change.now).map(|id| self.content(name, id));
            Error::if_any((content == Some(None)).then_some(name), UNREADABLE)?;
            let new = change.now.as_ref().map(|now| now.mode).zip(content.as_ref().and_then(Option::as_deref));
            literal::write(&mut patch, name, (*mode, id), new);
            if patch.len() > MAX_OUTPUT {
                return Err(too_large());
            }
        }
        Ok(patch)
    }

    /// Applies the patch to the bases, and returns the indexes of the files that do not come out as in the working
    /// tree.
    fn wrong_files(&self, patch: &[u8]) -> Result<Vec<usize>, Error> {
        let (tree, files) = (self.new_tree()?, || self.files.iter().enumerate().filter(|(_, file)| !file.is_literal));
        if files().any(|(_, file)| file.change.base.is_some()) {
            let checkout = self.scratch.command_in(&tree.top).args(["checkout-index", "--all", "--force"]);
            self.scratch.run(self.with_index(checkout, 0))?;
        }
        for (_, file) in files().filter(|(_, file)| file.conversion != Conversion::None) {
            if let Some(Version { mode, id: Some(id), cleaned: false, .. }) = &file.change.base
                && let Some(content) = self.content(file.name, id)
            {
                tree.write(file.name, *mode, &content)?;
            }
        }
        if !patch.is_empty() {
            let file = self.scratch.own().join(format!("patch-{}", self.folders_made.get()));
            let written = fs::File::create_new(&file).and_then(|mut new| std::io::Write::write_all(&mut new, patch));
            written.map_err(Error::at(&file))?;
            let apply = self.scratch.command_in(&tree.top).args(["apply", "--whitespace=nowarn"]).arg(&file);
            let output = self.scratch.output(apply)?;
            if let Err(error) = git::stdout(&output, &[0]) {
                let words = output.stderr.text();
                let is_blamed =
                    |file: &File<'_>| words.contains(&format!(" {}:", String::from_utf8_lossy(file.name.bytes())));
                let blamed = files().filter(|(_, file)| file.forms.len() > 1 && is_blamed(file));
                let blamed: Vec<_> = blamed.map(|(index, _)| index).collect();
                return if blamed.is_empty() { Err(error) } else { Ok(blamed) };
            }
        }
        let is_wrong = |file: &File<'_>| {
            let (Change { base, now, .. }, format) = (file.change, self.tracked.git.format);
            let has_same_mode = base.as_ref().map(|base| base.mode) == now.as_ref().map(|now| now.mode);
            let is_omitted = has_same_mode && file.forms.last().is_some_and(|(old, new)| old == new);
            is_omitted || !same(tree.version(file.name, format, MAX_FILE).as_ref(), now.as_ref())
        };
        let wrong = files().filter(|(_, file)| is_wrong(file)).map(|(index, _)| index).collect();
        fs::remove_dir_all(&tree.top).map_err(Error::at(&tree.top))?;
        Ok(wrong)
    }
}
