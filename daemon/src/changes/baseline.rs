//! Chooses the commit that a worktree is compared with.

use mship_protocol::requests::changes::Baseline;

use super::{Error, checkout::Layout, shadow::Shadow};

/// The branches that others usually begin from. Of those that fit equally, the first is named.
const TRUNKS: [&str; 7] = [
    "refs/heads/main",
    "refs/heads/master",
    "refs/heads/develop",
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/remotes/origin/develop",
];

pub struct Base {
    /// A commit, or the empty tree before the first commit.
    pub object: String,
    /// The branch that has this commit, if it is a branch point.
    pub branch: Option<String>,
}

pub fn find(shadow: &Shadow, since: Baseline) -> Result<Base, Error> {
    let head = shadow.query(&["rev-parse", "--quiet", "--verify", "HEAD"])?;
    if head.is_empty() {
        return Ok(Base { object: shadow.empty_tree()?, branch: None });
    }
    let point = if since == Baseline::BranchPoint { branch_point(shadow, &head)? } else { None };
    Ok(point.unwrap_or(Base { object: head, branch: None }))
}

/// The latest commit that `head` shares with a trunk, or with the branch of the main checkout.
fn branch_point(shadow: &Shadow, head: &str) -> Result<Option<Base>, Error> {
    const BRANCH: [&str; 3] = ["symbolic-ref", "--quiet", "HEAD"];
    let own = shadow.query(&BRANCH)?;
    let mut main = Vec::new();
    if shadow.checkout.layout == Layout::Linked {
        main = shadow.git.run(shadow.git.command().args(BRANCH), &[])?;
    }
    let main = String::from_utf8_lossy(main.trim_ascii_end());
    let names = TRUNKS.into_iter().chain([&*main]);
    let names: Vec<_> = names.filter(|it| it.starts_with("refs/") && *it != own).collect();

    let trunks = existing(shadow, &names, &[])?;
    if trunks.is_empty() {
        return Ok(None);
    }
    let mut args = vec!["merge-base", head];
    args.extend(trunks.iter().map(|it| it.name.as_str()));
    let object = shadow.query(&args)?;
    if object.is_empty() {
        return Ok(None);
    }
    let branch = existing(shadow, &names, &["--contains", &object])?.into_iter().next();
    Ok(Some(Base { object, branch: branch.map(|it| it.label) }))
}

struct Ref {
    name: String,
    /// The short name of the ref, or of the one that it stands for.
    label: String,
}

/// Those of `names` that exist and pass `filter`, in the same order.
fn existing(shadow: &Shadow, names: &[&str], filter: &[&str]) -> Result<Vec<Ref>, Error> {
    const FORMAT: &str = "--format=%(refname) \
        %(if)%(symref)%(then)%(symref:lstrip=2)%(else)%(refname:lstrip=2)%(end)";
    let output = shadow.query(&[&["for-each-ref", FORMAT], filter, names].concat())?;
    let find = |name: &&str| {
        let label = output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
        Some(Ref { name: (*name).to_owned(), label: label.to_owned() })
    };
    Ok(names.iter().filter_map(find).collect())
}
