//! Which two trees are compared.

use crate::{Error, git::Git, working_tree};

const DEFAULT_BRANCHES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

/// What is reviewed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// All work since `HEAD` left the default branch, committed or not.
    #[default]
    Branch,
    /// The commits since `HEAD` left this revision, as a pull request shows them.
    Base(String),
    /// One commit, against its first parent.
    Commit(String),
    /// Staged, unstaged and untracked files.
    Uncommitted,
}

/// The ids of two trees or commits.
#[derive(Debug)]
pub(crate) struct Range {
    pub old: String,
    pub new: String,
    /// The commit that `new` stands for, unless it holds uncommitted work.
    pub commit: Option<String>,
    /// Whether the checkout is at that commit.
    pub is_checked_out: bool,
}

impl Target {
    pub(crate) async fn resolve(&self, git: &Git) -> Result<Range, Error> {
        let head = find_commit(git, "HEAD").await?;
        let (old, new) = match (self, &head) {
            (Self::Base(base), _) => (merge_base(git, base).await?, commit(git, "HEAD").await?),
            (Self::Commit(name), _) => {
                let new = commit(git, name).await?;
                (parent(git, &new).await?, new)
            }
            (Self::Branch, Some(_)) => {
                return up_to_working_tree(git, merge_base(git, default_branch(git).await?).await?, head).await;
            }
            (Self::Uncommitted, Some(old)) => return up_to_working_tree(git, old.clone(), head).await,
            (Self::Branch | Self::Uncommitted, None) => {
                return up_to_working_tree(git, empty_tree(git).await?, None).await;
            }
        };
        Ok(Range { old, is_checked_out: head.as_ref() == Some(&new), commit: Some(new.clone()), new })
    }
}

async fn up_to_working_tree(git: &Git, old: String, head: Option<String>) -> Result<Range, Error> {
    let new = working_tree::snapshot(git).await?;
    let is_clean = git.find(&["rev-parse", "--verify", "--quiet", "HEAD^{tree}"]).await?.as_ref() == Some(&new);
    Ok(Range { old, new, commit: head.filter(|_| is_clean), is_checked_out: true })
}

async fn find_commit(git: &Git, name: &str) -> Result<Option<String>, Error> {
    git.find(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]).await
}

async fn commit(git: &Git, name: &str) -> Result<String, Error> {
    find_commit(git, name).await?.ok_or_else(|| Error::UnknownRevision(name.to_owned()))
}

async fn default_branch(git: &Git) -> Result<&'static str, Error> {
    for name in DEFAULT_BRANCHES {
        if find_commit(git, name).await?.is_some() {
            return Ok(name);
        }
    }
    Err(Error::NoDefaultBranch)
}

async fn merge_base(git: &Git, base: &str) -> Result<String, Error> {
    if let Some(found) = git.find(&["merge-base", &commit(git, base).await?, "HEAD"]).await? {
        return Ok(found);
    }
    Err(match git.text(git.command().args(["rev-parse", "--is-shallow-repository"])).await?.as_str() {
        "true" => Error::Shallow(format!("the merge base of `{base}` and HEAD")),
        _ => Error::Unrelated(base.to_owned()),
    })
}

/// Reads the commit itself, since git treats the oldest commit of a shallow clone as if it had added every file.
async fn parent(git: &Git, commit: &str) -> Result<String, Error> {
    let object = git.text(git.command().args(["cat-file", "commit", commit])).await?;
    match object.lines().take_while(|line| !line.is_empty()).find_map(|line| line.strip_prefix("parent ")) {
        Some(parent) => {
            find_commit(git, parent).await?.ok_or_else(|| Error::Shallow(format!("the parent of {commit}")))
        }
        None => empty_tree(git).await,
    }
}

async fn empty_tree(git: &Git) -> Result<String, Error> {
    git.text(git.command().args(["hash-object", "-t", "tree", "--stdin"])).await
}
