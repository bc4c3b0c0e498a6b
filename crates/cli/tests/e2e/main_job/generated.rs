//! The man page and the completions.

use std::collections::BTreeSet;

use agent_testkit::Server;

use crate::support::Project;

fn printed(arguments: &[&str]) -> String {
    Project::without_git().agent(&Server::start([])).args(arguments).run().assert_success().stdout.clone()
}

#[test]
fn each_names_every_flag_of_the_help() {
    let help = printed(&["--help"]);
    let listed = help.lines().filter(|line| line.trim_start().starts_with('-'));
    let flags: BTreeSet<_> = listed.filter_map(|line| line.split_once("--")?.1.split([' ', '[']).next()).collect();
    assert!(flags.contains("max-budget-usd") && flags.contains("print"), "{flags:?}");

    for what in ["man", "bash", "zsh", "fish"] {
        let text = printed(&["--generate", what]).replace("\\-", "-");
        let missing: Vec<_> = flags.iter().filter(|flag| !text.contains(**flag)).collect();
        assert!(missing.is_empty(), "{what} lacks {missing:?}");
    }
}

#[test]
fn the_man_page_has_the_subcommands_examples_and_exit_codes() {
    let page = printed(&["--generate", "man"]);
    for heading in [".SS agent report", ".SH EXAMPLES", ".SH EXIT CODES"] {
        assert!(page.lines().any(|line| line == heading), "no {heading} in {page}");
    }
}

#[test]
fn bash_completes_a_flags_value() {
    let project = Project::without_git();
    project.write("completions", printed(&["--generate", "bash"]));
    let script = "source ./completions; COMP_WORDS=(agent --output-format st); COMP_CWORD=2
        _agent agent st --output-format; echo ${COMPREPLY[@]}";
    let output = project.command("bash").args(["-c", script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "stream-json\n");
}
