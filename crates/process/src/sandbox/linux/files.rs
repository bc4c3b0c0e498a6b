//! The Landlock rules.

use std::{
    collections::BTreeSet,
    fs, io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use parking_lot::Mutex;
use rustix::fs::{FileType, Mode, OFlags};

use super::namespaces::Namespaces;
use crate::sandbox::{Bounds, SandboxError};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// A folder can change twice within one tick of the kernel's clock, and keep its time.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(super) struct FileRules {
    abi: ABI,
    /// Opened once: a command could put a link in the place of a folder that lies in another.
    writable: Vec<OwnedFd>,
    /// Building takes hundreds of system calls, so a ruleset is used until what it was built from changes.
    latest: Mutex<Option<Arc<Built>>>,
}

struct Built {
    version: u64,
    ruleset: Arc<OwnedFd>,
    sources: Vec<Source>,
}

/// A path as it was when a ruleset was built.
#[derive(PartialEq)]
struct Source {
    path: PathBuf,
    inode: Option<(u64, u64)>,
    /// When it last changed, if the ruleset depends on its entries.
    listed: Option<SystemTime>,
}

impl Source {
    fn read(path: &Path, is_listed: bool) -> Self {
        let metadata = fs::symlink_metadata(path).ok();
        let inode = metadata.as_ref().map(|metadata| (metadata.dev(), metadata.ino()));
        Self { path: path.to_owned(), inode, listed: metadata.filter(|_| is_listed).and_then(|it| it.modified().ok()) }
    }

    fn is_unchanged(&self) -> bool {
        *self == Self::read(&self.path, self.listed.is_some())
    }

    /// Reads a folder that is about to be listed. If it has only just changed, the next check finds it changed.
    fn before_listing(path: &Path) -> Self {
        let source = Self::read(path, true);
        let is_recent = source.listed.is_some_and(|time| time.elapsed().is_ok_and(|age| age < CLOCK_TICK));
        if is_recent { Self { inode: None, ..source } } else { source }
    }
}

impl FileRules {
    pub(super) fn new(bounds: &Bounds, abi: i32) -> Result<Self, SandboxError> {
        let open = |path: &PathBuf| open(path).map_err(|cause| SandboxError::Folder { path: path.clone(), cause });
        let writable = bounds.writable.iter().map(open).collect::<Result<_, _>>()?;
        Ok(Self { abi: ABI::from(abi), writable, latest: Mutex::default() })
    }

    /// The ruleset and its version. It covers the files that have appeared beside the hidden ones.
    pub(super) fn ruleset(&self, bounds: &Bounds, namespaces: Option<&Namespaces>) -> io::Result<(u64, Arc<OwnedFd>)> {
        let built = self.current().map_or_else(|| self.build(bounds, namespaces).map(Arc::new), Ok)?;
        *self.latest.lock() = Some(built.clone());
        Ok((built.version, built.ruleset.clone()))
    }

    pub(super) fn is_current(&self, version: u64) -> bool {
        self.current().is_some_and(|built| built.version == version)
    }

    fn current(&self) -> Option<Arc<Built>> {
        let latest = self.latest.lock().clone();
        latest.filter(|built| built.sources.iter().all(Source::is_unchanged))
    }

    fn build(&self, bounds: &Bounds, namespaces: Option<&Namespaces>) -> io::Result<Built> {
        let sources = bounds.readable.iter().map(|root| Source::read(root, false)).collect();
        let mut rules = Rules { abi: self.abi, ruleset: self.empty_ruleset().map_err(io::Error::other)?, sources };
        // A right on a folder holds for all below it, so listing cannot be granted for `/` and kept from the rest.
        rules.grant_path(Path::new("/"), AccessFs::ReadDir.into())?;
        for root in bounds.readable.iter().map(PathBuf::as_path).chain([Path::new("/")]) {
            let hidden = bounds.hidden.iter().map(PathBuf::as_path).filter(|path| path.starts_with(root));
            rules.grant_reading(root, &hidden.collect::<Vec<_>>())?;
        }

        let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        DEVICES.iter().try_for_each(|path| rules.grant_path(Path::new(path), device))?;
        if let Some(namespaces) = namespaces {
            rules.grant(namespaces.terminals(), device)?;
            rules.grant_path(Path::new("/dev/ptmx"), device)?;
        }
        let writing = AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let mut writable = self.writable.iter().map(AsFd::as_fd).chain(namespaces.and_then(Namespaces::private_tmp));
        writable.try_for_each(|folder| rules.grant(folder, writing))?;
        let ruleset = Option::<OwnedFd>::from(rules.ruleset).ok_or(io::ErrorKind::Unsupported)?;
        Ok(Built { version: crate::registry::random(), ruleset: Arc::new(ruleset), sources: rules.sources })
    }

    fn empty_ruleset(&self) -> Result<RulesetCreated, landlock::RulesetError> {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = ruleset.handle_access(AccessFs::from_all(self.abi))?;
        let scopes = Scope::from_all(self.abi);
        if scopes.is_empty() { ruleset.create() } else { ruleset.scope(scopes)?.create() }
    }
}

struct Rules {
    abi: ABI,
    ruleset: RulesetCreated,
    sources: Vec<Source>,
}

impl Rules {
    /// Landlock can only grant. To leave out `hidden`, which lie at or below `path`, it grants what is beside them.
    fn grant_reading(&mut self, path: &Path, hidden: &[&Path]) -> io::Result<()> {
        if hidden.is_empty() {
            return self.grant_path(path, AccessFs::from_read(self.abi));
        }
        if hidden.contains(&path) {
            return Ok(());
        }
        self.sources.push(Source::before_listing(path));
        let listed = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        // A folder that cannot be listed may still be passed through.
        let on_the_way = hidden.iter().filter_map(|hidden| hidden.ancestors().find(|step| step.parent() == Some(path)));
        for entry in listed.chain(on_the_way.map(PathBuf::from)).collect::<BTreeSet<_>>() {
            let below: Vec<_> = hidden.iter().copied().filter(|hidden| hidden.starts_with(&entry)).collect();
            self.grant_reading(&entry, &below)?;
        }
        Ok(())
    }

    /// Grants rights on a path, unless it cannot be opened.
    fn grant_path(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
        open(path).map_or(Ok(()), |file| self.grant(file.as_fd(), rights))
    }

    fn grant(&mut self, file: BorrowedFd<'_>, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let possible = match FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode) {
            FileType::Directory => AccessFs::from_all(self.abi),
            FileType::RegularFile | FileType::CharacterDevice => AccessFs::from_file(self.abi),
            // A link leads to a place that has rules of its own.
            _ => return Ok(()),
        };
        (&mut self.ruleset).add_rule(PathBeneath::new(file, rights & possible)).map(drop).map_err(io::Error::other)
    }
}

fn open(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}
