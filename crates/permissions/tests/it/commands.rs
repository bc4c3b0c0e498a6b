use std::fs;

use agent_core::{CommandAnalysis, PermissionMode};
use agent_permissions::ShellAnalysis;

use crate::world::{Outcome::*, World, question};

#[test]
#[rustfmt::skip]
fn every_part_of_a_command_is_judged() {
    let world = World::new();
    let policy = world.allowing(&["Bash(make *)"]);
    world.commands(&policy, Allow, &[
        "make", "make  -j2 'all'", "cd d && make", "make && echo fine", "make 2>&1 | tail -n 5", "make >/dev/null 2>&1",
        "make 'a && touch m'", "make \"a; b > m\" \\; \\$\\(x\\)", "make # ; touch m", "make \\\n  all", "(make); { make; }",
        "make $(pwd) `pwd` \"$(echo \"a b\")\" $X ${X:-y} $((1 + 2))", "for t in a b; do make $t; done", "make >&2", "",
        "if make; then echo a; else echo b; fi", "while make; do make; done", "! make", "make &&\n  make", "make &",
        "make <<'EOF'\n$(touch m) `touch m`\nEOF", "make <<EOF | head\nplain $X\nEOF\nmake", "make <<< text", "make < a.txt",
        "make -m \"$(cat <<'EOF'\nIt's (nearly) done\n\nEOF\n)\"", "make é 日本 '😀'", "make 2>/dev/stderr", "x=$(pwd); make $x",
        "[ -f a.txt ] && make", "[[ -n \"$X\" ]] || make", "diff <(make a) <(make b)", "make a/{b,c} {} {1..3}",
        "make | head | wc\nmake && make", "make a\n\\make b", "make 'a'\\''b'", "make a#b", "cat <<EOF && make\nx\nEOF\n",
        "make a=b --c=\"d e\"", "echo \"a\" \"$?\"; echo '---'; echo ===", "echo a == b", "make \"a$\" 'b$' c$",
    ]);
    world.commands(&policy, Ask, &[
        "makes", "./make", "make && touch m", "make; touch m", "make || touch m", "make | tee m", "make |& tee m",
        "make & touch m", "make\ntouch m", "make\n\\touch m", "make | head | wc\ntouch m && make", "make $(touch m)",
        "make `touch m`", "make `pwd` `touch m`", "make \"$(touch m)\"", "make <(touch m)", "make >(touch m)", "(touch m)",
        "make > m", "make >> m", "make &> m", "make 2> m", "make >& m", "make >| m", "> m", "{ make; } > m", "make > $X",
        "make <<EOF\n$(touch m)\nEOF", "make <<EOF\n`touch m`\nEOF", "make <<-EOF\n\t$(touch m)\n\tEOF", "make <<< $(touch m)",
        "make <<EOF\nEO\\\nF\ntouch m\nEOF", "make ${X:-$(touch m)}", "make ${X:-`touch m`}", "make ${X@P}", "make ${!X}",
        "x='a[$(touch m)]'; make $((x))", "[[ x -eq 1 ]]", "test -v 'a[$(touch m)]'", "x=$(touch m)", "PATH=. ; make",
        "for PATH in .; do make; done", "for t in $(touch m); do make; done", "make() { touch m; }; make", "$X", "make 'a",
        "make )", "ma\\\nke", "make < out/secret", "make 2<a.txt >/dev/stderr", "make \\\r\ntouch m", "make > /dev/tcp/h/1",
        "cat <<EOF; make\nx\nEOF\n",
    ]);
}

#[test]
#[rustfmt::skip]
fn patterns_match_at_word_boundaries() {
    let world = World::new();
    let policy = world.allowing(&["Bash(npm run:*)", "Bash(cargo build)", "Bash(git * main)", "Bash(say \"a b\")", "Bash(a | b)"]);
    world.commands(&policy, Allow, &["npm run", "npm run x y", "cargo 'build'", "git push -u x main", "say \"a b\"", "a | b"]);
    world.commands(&policy, Ask, &["npm runs", "npm 'run x'", "cargo build --release", "git push x mains", "say a b", "a"]);
}

#[test]
#[rustfmt::skip]
fn allow_rules_see_through_harmless_wrappers_and_variables_only() {
    let world = World::new();
    let policy = world.allowing(&["Bash(make *)", "Bash(just)", "Bash(find *)", "Bash(CC=gcc cmake *)"]);
    world.commands(&policy, Allow, &[
        "timeout 5 make", "timeout -k 1 -s TERM 5s nice -n 5 nohup make x", "time make", "stdbuf -oL make", "command make",
        "ls | xargs make", "CI=1 NO_COLOR=1 make", "export CI=1 && make", "CC=gcc cmake .", "find / -name x",
    ]);
    world.commands(&policy, Ask, &[
        "timeout 5 touch m", "timeout $X make", "timeout {5,touch} make", "time -o m make", "ls | xargs -I{} make", "sudo make",
        "ls | xargs just", "env make", "sh -c make", "LD_PRELOAD=x make", "export PATH=.", "CC=x cmake .", "./timeout 5 make",
        "find . -delete", "find . -name '*.o' -exec rm {} \\;", "find . -fprint m", "find . $X", "ls | xargs find", "find *",
    ]);
}

#[test]
#[rustfmt::skip]
fn read_only_commands_run_inside_the_working_folders() {
    let world = World::new();
    world.commands(&world.builder(), Allow, &[
        "ls", "ls -la src", "cat a.txt src/*.rs", "head -n 5 a.txt", "grep -rn /etc/ src", "grep -e a -A 2 a.txt | wc -l",
        "find . -name '*.rs' -type f", "which make", "diff a.txt src/lib.rs", "stat a.txt", "du -sh .", "echo $HOME /etc/*",
        "git status", "git --no-pager log --oneline -5 HEAD~2..HEAD", "git diff --stat -- src", "git -C d show HEAD:a.txt",
        "git branch -a", "git branch --list 'x*'", "git remote -v", "git stash list", "git log @{u}..HEAD", "git tag",
        "cd d && cat ../a.txt", "cd d && (cd src && ls) && cat ../a.txt", "command -v make", "git log -SOpen", "cat < a.txt",
    ]);
    world.commands(&world.builder(), Ask, &[
        "cat ../outside/secret", "cat out/secret", "cat out/../home/notes", "cat o*/secret", "cat ~/notes", "cat $X", "ls /",
        "cat {a.txt,out/secret}", "grep a out/secret", "grep -fout/secret a.txt", "grep --file=out/secret a", "grep -R a .",
        "grep a --label -e out/secret", "grep --reg a out/secret", "wc --files0-from=a.txt", "diff -r d src", "find -L .",
        "find out/", "cd ..", "cd", "cd out && ls", "cd - && ls", "cd d; cat ../a.txt", "(cd d) && cat ../a.txt",
        "true || cd d && cat ../a.txt", "! cd d && cat ../a.txt", "ls | cd d && cat ../a.txt", "cd d && ls || cat ../a.txt",
        "for i in 1 2; do cd d; done", "ls | xargs cat", "git -c core.pager=x log", "git --git-dir=x status", "git -C out log",
        "git log --output=m", "git log --out m", "git diff --ext-diff", "git diff out/secret a.txt", "git grep -Ox a",
        "git log $X", "git diff *", "git branch x", "git branch -D x", "git tag v1", "git remote add a b", "git stash",
        "git reflog expire", "git push", "git status --help", "PAGER=x git log", "cat /proc/self/cwd/a.txt",
    ]);
    world.commands(&world.builder().working_folder("../outside"), Allow, &["cat out/secret", "cd out && ls"]);
    world.commands(&world.allowing(&["Read(~/notes)"]), Allow, &["cat ~/notes"]);
}

#[test]
fn git_needs_a_rule_in_a_bare_repository_that_the_checkout_carries() {
    let world = World::new();
    fs::write(world.root.join("d/HEAD"), "ref: refs/heads/main\n").unwrap();
    world.commands(&world.builder(), Ask, &["cd d && git status", "git -C d/src log"]);
}

#[test]
fn redirections_are_edits_in_the_folder_that_cd_leads_to() {
    let world = World::new();
    let policy = world.allowing(&["Edit(src/**)"]);
    world.commands(&policy, Allow, &["echo a > src/m", "cd src && echo a > m", "cat > src/m <<EOF\na\nEOF"]);
    world.commands(&policy, Ask, &["cd d && echo a > src/m", "cd src; echo a > m", "cd src > m", "(cd src && ls) > m"]);
    world.commands(&policy, Ask, &["echo a > src/dangling", "echo a > src/../m"]);
}

#[test]
fn a_denial_names_the_cause_and_every_missing_rule() {
    let world = World::new();
    let policy = world.builder().build().unwrap();
    let asked = question(world.run(&policy, "git status && npm test > log && git commit -m \"$(echo a)\""));
    assert_eq!(
        asked.reason,
        "No rule allows the command `npm test`. Of the whole command, this is refused: `npm test` with its \
         redirection, `git commit -m \"$(echo a)\"`. The rest may run alone."
    );
    assert_eq!(asked.allow_rules, ["Bash(npm test)", "Edit(./log)", "Bash(git commit *)"]);
}

#[test]
fn a_denial_quotes_only_what_was_typed() {
    let world = World::new();
    let policy = world.with(PermissionMode::Default, &[], &["Bash(git push *)"]).build().unwrap();
    for command in ["echo a | xargs cat", "cd - && ls", "for PATH in a; do ls; done", "/bin/git -C d push"] {
        let reason = question(world.run(&policy, command)).reason;
        let quoted: Vec<_> = reason.split('`').skip(1).step_by(2).filter(|text| !text.starts_with("Bash(")).collect();
        assert!(!quoted.is_empty() && quoted.iter().all(|text| command.contains(text)), "{reason}");
    }
}

#[test]
fn commands_past_a_limit_are_refused_without_harm() {
    let world = World::new();
    let nested = |open: &str, close: &str, depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
    let refused = [
        format!("echo {}", "a".repeat(10_000)),
        nested("echo $(", ")", 1_200),
        nested("( ", " )", 2_400),
        nested("echo \"$(", ")\"", 100_000),
        nested("echo ${x:-", "}", 900),
        nested("eval ", "", 1_900),
        nested("nohup ", "", 1_600),
        format!("echo {}", "{a,b}".repeat(60)),
        format!("cat{}\n{}", " <<E".repeat(500), "E\n".repeat(500)),
    ];
    let accepted = [nested("{ ", "; }", 1_900), nested("echo $(", ")", 30), nested("ls && ", "", 1_600)];
    let judge_all = || {
        for command in &refused {
            assert!(!ShellAnalysis::new().is_read_only(command));
            world.commands(&world.builder(), Ask, &[command]);
            world.commands(&world.with(PermissionMode::BypassPermissions, &[], &[]), Allow, &[command]);
        }
        accepted.iter().for_each(|command| world.commands(&world.builder(), Allow, &[command]));
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(512 * 1024).spawn_scoped(scope, judge_all).unwrap().join().unwrap();
    });
}

#[test]
#[rustfmt::skip]
fn the_analysis_tells_what_changes_nothing() {
    let analysis = ShellAnalysis::new();
    for command in ["ls /etc | head", "cat $X 2>/dev/null", "git diff && git log", "ls | xargs wc", "timeout 5 grep -R a ."] {
        assert!(analysis.is_read_only(command), "{command}");
    }
    for command in ["cd d", "ls > m", "ls $(touch m)", "find . -delete", "git log $X", "git commit", "ls '", "X1=a ls", "rm a"] {
        assert!(!analysis.is_read_only(command), "{command}");
    }
}
