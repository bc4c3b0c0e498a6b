//! Where tools write under a home folder.

/// How a path of the real home appears in the throwaway one. A depth counts the levels of folders that are made anew,
/// and can so be written. Whatever lies deeper is a link to the real thing.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Folders of many tools, or of one tool's settings.
    Folder(u8),
    /// Small files are copied, since tools lock and update them in place. Downloads need more depth than reading.
    Cache { offline: u8, online: u8 },
    /// A cache whose path is a part of build fingerprints. Without a network it is used in place, so that a warm build
    /// stays warm.
    Sources(u8),
    /// Installed programs, used in place because their path is written into what they make.
    Installed,
    /// State that is of no use to another run.
    Empty,
    /// A settings file, which is copied.
    Settings,
    /// A settings file, which is copied without its credentials.
    Registries,
}

pub(super) struct Place {
    pub(super) path: &'static str,
    /// The variables that move it. The first that is set counts.
    pub(super) variables: &'static [&'static str],
    pub(super) kind: Kind,
}

const fn place(path: &'static str, variables: &'static [&'static str], kind: Kind) -> Place {
    Place { path, variables, kind }
}

const fn cache(offline: u8, online: u8) -> Kind {
    Kind::Cache { offline, online }
}

/// Cargo fetches into these and clones from them, and libgit2 passes over a pack that is a link.
pub(super) const CARGO_REPOSITORIES: &str = ".cargo/git/db";

/// The parent of each path is the home folder or is listed too.
pub(super) const PLACES: &[Place] = &[
    place(".cache", &["XDG_CACHE_HOME"], Kind::Folder(2)),
    place(".cache/go-build", &["GOCACHE"], cache(2, 2)),
    place(".cache/pip", &["PIP_CACHE_DIR"], cache(1, 8)),
    place(".cache/pre-commit", &["PRE_COMMIT_HOME"], cache(1, 1)),
    place(".cache/uv", &["UV_CACHE_DIR"], cache(5, 5)),
    // uv copies these trees, and follows no link to a folder.
    place(".cache/uv/archive-v0", &[], cache(32, 32)),
    place(".cargo", &["CARGO_HOME"], Kind::Sources(1)),
    place(".cargo/git", &[], cache(2, 2)),
    place(".cargo/git/checkouts", &[], cache(2, 2)),
    place(CARGO_REPOSITORIES, &[], cache(32, 32)),
    place(".cargo/registry", &[], cache(3, 3)),
    place(".cargo/registry/index", &[], cache(5, 5)),
    place(".config", &["XDG_CONFIG_HOME"], Kind::Folder(2)),
    place(".config/git", &[], Kind::Folder(1)),
    place(".config/git/config", &[], Kind::Settings),
    place(".gitconfig", &[], Kind::Settings),
    place(".gradle", &["GRADLE_USER_HOME"], Kind::Folder(2)),
    place(".gradle/caches", &[], Kind::Empty),
    place(".gradle/daemon", &[], Kind::Empty),
    place(".gradle/native", &[], Kind::Empty),
    place(".gradle/wrapper", &[], cache(4, 4)),
    place(".local", &[], Kind::Folder(2)),
    place(".local/share", &["XDG_DATA_HOME"], Kind::Folder(2)),
    place(".local/share/uv", &[], Kind::Folder(1)),
    place(".local/share/uv/python", &["UV_PYTHON_INSTALL_DIR"], Kind::Installed),
    place(".local/state", &["XDG_STATE_HOME"], Kind::Folder(2)),
    place(".m2", &[], Kind::Folder(1)),
    place(".m2/repository", &[], cache(1, 12)),
    place(".npm", &["npm_config_cache", "NPM_CONFIG_CACHE"], cache(2, 2)),
    place(".npm/_cacache", &[], cache(2, 5)),
    place(".npm/_logs", &[], Kind::Empty),
    place(".npmrc", &["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"], Kind::Registries),
    place(".pypirc", &[], Kind::Registries),
    place(".rustup", &["RUSTUP_HOME"], Kind::Installed),
    place("go", &["GOPATH"], Kind::Folder(2)),
    place("go/pkg", &[], Kind::Folder(1)),
    place("go/pkg/mod", &["GOMODCACHE"], Kind::Sources(12)),
    place("go/pkg/sumdb", &[], cache(2, 2)),
];
