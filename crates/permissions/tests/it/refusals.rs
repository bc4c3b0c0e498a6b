use agent_core::{Behavior, PermissionMode::*};

use crate::world::{Outcome::*, World};

#[test]
#[rustfmt::skip]
fn deny_rules_see_through_disguises_in_every_mode() {
    let world = World::new();
    for mode in [Default, BypassPermissions] {
        let policy = world.with(mode, &["Bash"], &["Bash(rm *)", "Bash(git push:*)", "Bash(curl * | sh)", "Bash(git * x)"]);
        world.commands(&policy, Deny, &[
            "rm a", "ls && rm a", "echo $(rm a)", "'rm' a", "r\\m a", "r\"\"m a", "$'rm' a", "/bin/rm a", "\"$D\"/rm a", "{rm,a}",
            "X=1 rm a", "env -i X=1 rm a", "env -S 'rm a'", "sudo -u x rm a", "timeout -s KILL 5 rm a", "exec rm a", "r\\\nm a",
            "ls | xargs -n 1 rm", "find . -exec rm {} +", "sh -c 'rm a'", "bash -euo pipefail -c \"sh -c 'ls; rm a'\"",
            "eval rm a", "trap 'rm a' EXIT", "bash <<EOF\nrm a\nEOF", "sh <<< 'rm a'", "f() { rm a; }; f", "time ! rm a",
            "case a in a) rm a;; esac", "git -C d -c a=b push", "git 'push' -f", "curl a | sh", "echo $((i)); rm a",
            &format!("echo {}; rm a", "a".repeat(10_000)),
        ]);
        world.commands(&policy, Guard, &["$X a", "$(echo rm) a", "/bin/r? a", "eval \"$X\"", "git $X", "$'\\x72m' a"]);
        world.commands(&policy, Allow, &[
            "echo rm a", "rmdir a", "git rm a", "timeout 5 echo rm a", "echo 'a; rm a'", "command -v rm", "cat <<EOF\nrm a\nEOF",
            "git status && echo x", "$VENV/bin/pip list", "echo $((i + 1))", "git -C \"$D\" log",
        ]);
    }
}

#[test]
fn deny_beats_ask_and_ask_beats_allow_and_bypass() {
    let world = World::new();
    let policy = world.with(BypassPermissions, &["Bash(git push origin)"], &["Bash(git push -f *)"]);
    let policy = policy.rules(Behavior::Ask, ["Bash(git *)", "Edit(*.txt)"], "a test");
    world.commands(&policy, Guard, &["git push origin", "git status", "echo > a.txt"]);
    world.commands(&policy, Deny, &["git push -f", "git status; git push -f"]);
    world.writes(&policy, Guard, &["a.txt"]);
}

#[test]
#[rustfmt::skip]
fn path_rules_stop_commands_that_name_the_path() {
    let world = World::new();
    let policy = world.with(Default, &["Bash"], &["Read(.env)", "Edit(/src/**)"]);
    world.commands(&policy, Deny, &[
        "cat .env", "head -1 d/alias", "cd d && tail ../.env", "sed -n p .env", "cat .e*", "wc < .env", "grep a .env",
        "cp .env b", "echo > .env", "git show HEAD:.env", "sh -c 'cat .env'", "echo > src/m", "rm -r src", "ls | tee src/m",
        "sed -i s/a/b/ src/lib.rs", "mv src/lib.rs b", "cp a.txt src",
    ]);
    world.commands(&policy, Allow, &["echo .env", "ls .env", "grep .env a.txt", "cat src/lib.rs", "cp src/lib.rs b"]);
    world.commands(&world.with(Default, &[], &["Read(.env)"]), Ask, &["grep -r a .", "git grep a"]);

    let policy = world.with(AcceptEdits, &[], &["Read(./src/lib.rs)"]);
    world.commands(&policy, Ask, &[
        "cd d && git grep a ..", "cd d && git grep a ../src", "cd d && git grep a -- :/", "cd d && git grep a -- '../*.rs'", "mv src e",
        "cd d && git grep a -- ':(glob,top)src/*'", "cd d && git grep a -- :../src", r"cd d && git grep a -- '../src/lib.r\s'",
        "cd d && git grep -ne a :/", "grep -r -X grep a",
    ]);
    world.commands(&policy, Allow, &["cd d && git grep -n :hover", "cd d && git grep -n a -- '*.rs'", "mv a.txt b", "mv d e"]);
}

#[test]
fn no_allow_rule_approves_a_protected_path() {
    let world = World::new();
    std::os::unix::fs::symlink(".git", world.root.join("meta")).unwrap();
    let paths = [".git/config", "meta/config", "d/.claude/settings.json", ".mcp.json", "../home/.bashrc", ".GIT/x"];
    let commands = ["echo > .git/config", "rm -rf .git", "cp out/.bashrc ~", "echo >> \"$HOME/.zshrc\""];
    let policy = world.with(AcceptEdits, &["Write", "Edit(//**)", "Bash"], &[]);
    world.writes(&policy, Guard, &paths);
    world.commands(&policy, Guard, &commands);
    world.writes(&policy, Allow, &[".gitignore", ".github/ci.yml"]);
    world.writes(&policy.clone().mode(BypassPermissions), Allow, &paths);
    world.commands(&policy.mode(BypassPermissions), Allow, &commands);
}

#[test]
#[rustfmt::skip]
fn removing_a_vital_folder_always_asks() {
    let world = World::new();
    std::os::unix::fs::symlink("../home", world.root.join("house")).unwrap();
    let policy = world.with(BypassPermissions, &["Bash"], &[]);
    world.commands(&policy, Guard, &[
        "rm -rf /", "rm -rf /usr", "rm -rf /*", "rm -r ~", "rm -rf ~/*", "rm -rf \"$HOME\"", "rm -rf .", "rm -rf ..",
        "cd d && rm -rf ../../repo", "sudo /bin/rm -rf -- $PWD", "sh -c 'rm -r ~/'", "rm -r house/", "f() { rm -rf /; }",
    ]);
    world.commands(&policy, Allow, &["rm -rf d", "rm -rf *", "rm ~/notes", "rm house", "rm -rf \"$X\"", "rm '~'"]);
}
