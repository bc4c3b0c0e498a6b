//! The Landlock rules.

use std::{
    collections::BTreeSet,
    fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::sandbox::{Bounds, SandboxError};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) struct FileRules {
    abi: ABI,
    /// Opened once: a command could put a link in the place of a folder that lies in another.
    writable: Vec<OwnedFd>,
}

impl FileRules {
    pub(super) fn new(bounds: &Bounds, abi: i32) -> Result<Self, SandboxError> {
        let open = |path: &PathBuf| open(path).map_err(|cause| SandboxError::Folder { path: path.clone(), cause });
        Ok(Self { abi: ABI::from(abi), writable: bounds.writable.iter().map(open).collect::<Result<_, _>>()? })
    }

    /// Builds the ruleset. Each command gets a new one, which covers the files that have appeared beside the hidden
    /// ones.
    pub(super) fn ruleset(&self, bounds: &Bounds, terminals: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
        let mut rules = Rules { abi: self.abi, ruleset: self.empty_ruleset().map_err(io::Error::other)? };
        // A right on a folder holds for all below it, so listing cannot be granted for `/` and kept from the rest.
        rules.grant_path(Path::new("/"), AccessFs::ReadDir.into())?;
        for root in bounds.readable.iter().map(PathBuf::as_path).chain([Path::new("/")]) {
            let hidden = bounds.hidden.iter().map(PathBuf::as_path).filter(|path| path.starts_with(root));
            rules.grant_reading(root, &hidden.collect::<Vec<_>>())?;
        }

        let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        DEVICES.iter().try_for_each(|path| rules.grant_path(Path::new(path), device))?;
        if let Some(terminals) = terminals {
            rules.grant(terminals, device)?;
            rules.grant_path(Path::new("/dev/ptmx"), device)?;
        }
        let writing = AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        self.writable.iter().try_for_each(|folder| rules.grant(folder.as_fd(), writing))?;
        Option::from(rules.ruleset).ok_or_else(|| io::ErrorKind::Unsupported.into())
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
