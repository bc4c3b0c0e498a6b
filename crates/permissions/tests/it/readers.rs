//! Commands that only read need no rule, and their look-alikes do.

use std::{fs, os::unix::fs::symlink};

use agent_core::{CommandAnalysis, PermissionMode, PermissionPolicy};
use agent_permissions::ShellAnalysis;

use crate::world::{Outcome::*, World};

#[test]
#[rustfmt::skip]
fn filters_and_inspectors_run_with_their_harmless_options_only() {
    let world = World::new();
    world.commands(&world.builder(), Allow, &[
        "sed -n '1,40p' a.txt", "nl -ba a.txt | sed -n -e 1,20p", "sed 's/a/b/g' *.txt", "rg -n -g '*.rs' 'a|b' src", "rg --files",
        "jq -r '.env.name' a.txt", "jq --arg a b '.[$a]' a.txt", "cut -d, -f1 a.txt | sort -t, -k2,2nr | uniq -c", "uniq a.txt",
        "tr -d '\\r' < a.txt", "file -b a.txt", "uname -a; date -u +%F; date -Iseconds; whoami", "printf '%s\\n' $X", "sleep 1",
        "printf '%-5s %d%%\\n' a 1", "sha256sum *.txt", "diff <(sort a.txt) <(sort -u a.txt)", "set -euo pipefail; ls", "seq 3",
        "git config --get user.name", "git config user.email", "git symbolic-ref --short HEAD", "tree -L 2 d", "xxd -l 16 a.txt",
        "awk -F, 'NR > 1 { n += $2 } END { print n }' a.txt", "python3.12 --version", "node -v", "go version", "cargo -V",
        "basename $X", "realpath a.txt", "df -h .", "base64 -d a.txt", "grep -R a d", "diff -r d d/src",
    ]);
    world.commands(&world.builder(), Ask, &[
        "sort -o m a.txt", "sort -ro m a.txt", "sort --out=m a.txt", "sort --compress-program=sh a.txt", "sort --key=$X a.txt",
        "sort out/secret", "sort --files0-from=a.txt", "cut -f1 a.txt -d out/secret", "uniq a.txt m", "uniq *.txt", "uniq a.txt -c",
        "sed -n 'w m' a.txt", "sed 's/a/b/e' a.txt", "sed 'r /etc/passwd' a.txt", "sed -i s/a/b/ a.txt", "sed -f a.txt a.txt",
        "sed 'a x\\\n/[\ne touch m\n#]/p' a.txt", "git diff --src-prefix -S out/secret /dev/null",
        "diff -L -- --from-file=out/secret a.txt",
        "sed 's/a/b/ i;w m' a.txt", "sed 's/a/b/g\ti;e touch m' a.txt",
        "sed 'w m' a.txt -e p", "sed p out/secret", "rg --pre sh a", "rg -z a", "rg -L a", "rg a out/", "rg -f out/secret", "rg a*",
        "jq -n env", "jq -n '$ENV.A'", "jq -n '\"\\(env)\"'", "jq -n 'import \"a\" as $a; $a'", "jq --rawfile a out/secret -n '$a'",
        "jq -f a.txt", "jq . -- --arg out/secret a", "file -C -m a.txt", "file -f a.txt", "sha256sum -c a.txt", "date 010100002020",
        "date -s now", "date -I 0101", "date -f out/secret", "printf -v PATH .", "printf %n PATH", "printf '%5ln' PATH", "printf $X",
        "set", "set -k", "set -o posix", "set -o", "set -- a", "git config user.name a", "git config --unset user.name",
        "git config --list", "git config http.extraheader", "git config user.name --get", "git symbolic-ref HEAD a", "tree -o m",
        "tree -Lo 2 m", "tree -l", "xxd a.txt m", "xxd -r a.txt", "xxd -pl 5 m", "awk 'BEGIN { system(\"a\") }'", "awk -f a.txt",
        "awk '{ print > \"m\" }'", "awk '{ print | \"sh\" }'", "awk 'BEGIN { getline a < \"/a\" }'", "awk 'BEGIN { print ENVIRON[1] }'",
        "awk 'BEGIN { ARGV[1] = \"/a\" } 1'", "awk 1 -F out/secret", "./python --version", "deploy --version", "yarn --version",
        "python -v", "python --version a", "hostname a", "env", "printenv", "grep -R a src",
    ]);
    fs::write(world.root.join("-oa.txt"), "").unwrap();
    fs::write(world.root.join("rust-toolchain.toml"), "[toolchain]\npath = \"/proc/self/cwd/d\"\n").unwrap();
    world.commands(&world.builder(), Ask, &["sort *.txt", "cargo --version", "cd d && rustc -V"]);
}

#[test]
#[rustfmt::skip]
fn a_reader_may_get_names_that_were_found_in_the_working_folders() {
    let world = World::new();
    world.commands(&world.builder(), Allow, &[
        "find . -name '*.rs' | xargs wc -l", "find . -type f -print0 | xargs -0 -r sha256sum", "find d | sort | head -5 | xargs cat",
        "find . -type f -not -path './.git/*' 2>/dev/null | grep -v x | xargs grep -n a", "grep -rl a . | xargs sed -n 1p",
        "rg -l a | xargs -I{} head -1 {}", "cd d && git ls-files | xargs wc", "find . -name '*.rs' -exec grep -n a {} +",
        "find d -type f -exec cat {} \\;", "find . -type f \\( -name '*.rs' -o -name '*.txt' \\) | xargs wc",
    ]);
    world.commands(&world.builder(), Ask, &[
        "echo out/secret | xargs cat", "cat a.txt | xargs cat", "find . | xargs cat", "git ls-files | xargs cat", "find out/ | xargs cat",
        "find . -name '*.rs' -o -type l | xargs cat", "find . ! -name '*.rs' | xargs cat", "find d -printf /a | xargs cat",
        "find d | sed s,d,out, | xargs cat", "find d | grep -o d | xargs cat", "find d | head -c 3 | xargs cat", "find d | xargs rm",
        "find d 2>&1 | xargs cat", "find d |& xargs cat", "find d | xargs cat < a.txt", "find d | { xargs cat; } < a.txt",
        "{ echo /a; find d; } | xargs cat", "find d; xargs cat", "find d | xargs -0 cat", "find d | xargs -a a.txt cat",
        "find d | xargs uniq", "find d | xargs sed", "find d | xargs awk", "find d | xargs grep -R a", "find d | xargs cat out/secret",
        "find d | xargs -I{} cat {}/../out/secret", "find d | xargs -I d d", "grep -r a d | xargs cat", "find d -exec rm {} +",
        "find . ! \\( -type f \\) | xargs cat", "find d | xargs git -C d diff", "find . -exec cat {} +", "find d -exec cat {} \\; -delete", "find d -exec echo \\; -exec rm {} \\;",
    ]);

    fs::create_dir_all(world.root.join("d/a /etc")).unwrap();
    world.commands(&world.builder(), Ask, &["find d | xargs cat", "find d/a* -type f | xargs cat"]);
    world.commands(&world.builder(), Allow, &["find d -print0 | xargs -0 cat", "find d -name '*.rs' | xargs cat"]);
    fs::write(world.root.join("d/-om"), "").unwrap();
    world.commands(&world.builder(), Ask, &["cd d && git ls-files -z | xargs -0 sort"]);
}

#[test]
fn a_search_needs_a_rule_only_if_it_reaches_a_file_that_is_kept_back() {
    let world = World::new();
    let policy = world.with(PermissionMode::Default, &[], &["Read(.env)"]);
    world.commands(&policy, Allow, &["grep -r a d", "rg a src", "find . -name '*.rs' | xargs cat"]);
    world.commands(&policy, Ask, &["rg a", "grep -r a*", "grep -R a d", "find . -type f | xargs cat"]);
}

#[test]
#[rustfmt::skip]
fn a_secret_variable_is_expanded_only_for_a_command_that_has_a_rule() {
    let world = World::new();
    let builder = world.allowing(&["Bash(make *)"]).secret_variables(["TOKEN"]);
    world.commands(&builder, Allow, &["make $TOKEN | sort", "echo $TOKENS", "grep '$TOKEN' a.txt", "cat <<'E'\n$TOKEN\nE"]);
    world.commands(&builder, Ask, &[
        "echo $TOKEN | rev", "make && printf %s \"${TOKEN#a}\"", "a=$TOKEN; echo $a", "for a in $TOKEN; do echo $a; done",
        "rev <<< $TOKEN", "rev <<E\n$TOKEN\nE", "echo ${a:-$TOKEN}", "echo $TO{KEN,}", "echo \"$TO\\\nKEN\"", "make $TOKEN; echo $_",
    ]);
    let policy = builder.clone().build().unwrap();
    let answers = ["git log | sort", "make | sort", "touch m"].map(|command| policy.runs_without_rule(command, &world.root));
    assert_eq!(answers, [true, false, false]);
    assert!(!builder.mode(PermissionMode::BypassPermissions).build().unwrap().runs_without_rule("ls", &world.root));
}

#[test]
fn syntax_that_sh_reads_in_another_way_is_not_understood_there() {
    let world = World::new();
    let commands = ["ls &>/dev/null touch m", r"echo $'\' ; touch m ; echo \''", "a+=d/run", "cat {a.txt,b}"];
    world.commands(&world.builder(), Allow, &commands);
    world.commands(&world.builder().posix_shell(true), Ask, &commands);
    world.commands(&world.builder().posix_shell(true), Allow, &["grep 'a$' a.txt 2>&1 | sort"]);
}

#[test]
fn a_delay_and_a_filter_with_unseen_options_run_alone() {
    let answers = ["sort a | uniq", "sleep 1", "sort *"].map(|command| ShellAnalysis::new().is_read_only(command));
    assert_eq!(answers, [true, false, false]);
}

#[test]
fn the_search_filter_hides_what_any_kind_of_pattern_denies() {
    let world = World::new();
    symlink("d", world.root.join("link")).unwrap();
    for rule in ["x.rs", "**/src/**/*.rs", "*.[r]s", "[x].rs", "{x,y}.rs", "/d", "/d/*", "/link/src/?.*", "//**/x*"] {
        let policy = world.with(PermissionMode::Default, &[], &["Read(other)", &format!("Read({rule})")]);
        let may_show = policy.build().unwrap().read_filter().unwrap();
        let answers = ["d/src/x.rs", "link/src/x.rs", "a.txt"].map(|file| may_show(&world.root.join(file)));
        assert_eq!(answers, [false, false, true], "{rule}");
    }
}

#[test]
#[rustfmt::skip]
fn a_loop_variable_stands_for_the_words_of_its_loop() {
    let world = World::new();
    let policy = world.with(PermissionMode::Default, &["Bash(read *)"], &["Read(.env)"]);
    world.commands(&policy, Allow, &[
        r#"for f in src/*.rs a.txt; do echo "== $f"; cat "$f"; done"#, "for f in d/src/*; do wc -l $f; done",
        r#"for f in *.txt; do printf '%s\n' "$(wc -l < "$f")"; sed -n 1p "${f}"; done"#,
    ]);
    world.commands(&policy, Deny, &[r#"for f in .e*; do cat "$f"; done"#, r#"for f in .env; do cat < "$f"; done"#]);
    world.commands(&policy, Ask, &[
        r#"for f in a.txt out/*; do cat "$f"; done"#, r#"for f in $(ls); do cat "$f"; done"#, r#"for f in a; do rm "$f"; done"#,
        r#"for f in a; do f=/a; cat "$f"; done"#, r#"for f in a; do read f; cat "$f"; done"#, "for f in 'a /a'; do cat $f; done",
        r#"for CI in p; do export CI='e touch m'; sed "$CI" a.txt; done"#, r#"for CI in a; do export CI=out/secret; cat "$CI"; done"#,
        r#"for f in p 'w m'; do sed "$f" a.txt; done"#, "false && for f in p; do :; done; sed $f 'w m'",
        r#"for f in a*; do :; done; cd d && cat "$f""#, r#"for f in out/*; do cat < "$f"; done"#, r#"for f in a; do cat "$f/b"; done"#,
    ]);
    fs::write(world.root.join("b c.txt"), "").unwrap();
    world.commands(&policy, Ask, &["for f in *.txt; do cat $f; done"]);
}

#[test]
#[rustfmt::skip]
fn a_substitution_may_list_the_files_to_read() {
    let world = World::new();
    world.commands(&world.builder(), Allow, &[
        "wc -l $(find d -type f | sort)", r#"for f in $(find . -name "*.rs"); do echo "== $f"; cat "$f"; done"#,
    ]);
    world.commands(&world.builder(), Ask, &[
        "cat $(find .)", "cat $(echo /a; find d)", "cat $(find d; echo /a)", "cat $(find d)$(echo /a)", "cat $(find d 2>&1)",
        "cat $(find d) out/secret", "cat $(find d) $X", "rm $(find d)", "sed $(find d) a.txt", "cat $(find d)/../../out/secret",
        r#"for f in $(find d) /a; do cat "$f"; done"#, r#"for f in $(find d); do cd d; done; cat "$f""#,
    ]);
    fs::write(world.root.join("d/*"), "").unwrap();
    world.commands(&world.builder(), Ask, &["wc -l $(find d -type f)"]);
}
