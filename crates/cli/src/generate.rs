//! What is made from the definition of the command line: the man page, completions and a list of the flags.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use clap::{Arg, Command, CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::{args::Cli, exit};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
    /// One fact a line, for `cargo xtask lint` to compare with its snapshot.
    #[value(hide = true)]
    Flags,
}

pub(crate) fn print(what: Generated) -> u8 {
    let mut command = Cli::command();
    // Through a buffer, since clap_complete panics when it cannot write.
    let mut text = Vec::new();
    let mut complete = |shell| {
        clap_complete::generate(shell, &mut command, "agent", &mut text);
        Ok(())
    };
    let made = match what {
        Generated::Bash => complete(Shell::Bash),
        Generated::Zsh => complete(Shell::Zsh),
        Generated::Fish => complete(Shell::Fish),
        Generated::Man => man_page(command, &mut text),
        Generated::Flags => {
            command.build();
            list_flags("agent", &command, &mut text)
        }
    };
    if made.and_then(|()| io::stdout().write_all(&text)).is_ok() { exit::SUCCESS } else { exit::FAILURE }
}

/// One page for the program and its subcommands.
fn man_page(command: Command, page: &mut impl Write) -> io::Result<()> {
    let man = Man::new(command.clone()).source(concat!("agent ", env!("CARGO_PKG_VERSION")));
    man.render_title(page)?;
    man.render_name_section(page)?;
    writeln!(page, ".SH SYNOPSIS")?;
    verbatim(command.clone().render_usage().to_string().trim_start_matches("Usage:").lines().map(str::trim), page)?;
    man.render_options_section(page)?;

    writeln!(page, ".SH COMMANDS")?;
    let mut built = command.clone();
    built.build();
    for subcommand in built.get_subcommands() {
        writeln!(page, ".SS agent {}", subcommand.get_name())?;
        // Flags under a heading are the program's own, which the page has described.
        let shared: BTreeSet<_> = subcommand.get_arguments().filter_map(Arg::get_help_heading).collect();
        let mut own =
            subcommand.clone().mut_args(|arg| if arg.get_help_heading().is_some() { arg.hide(true) } else { arg });
        verbatim(own.render_help().to_string().lines(), page)?;
        if !shared.is_empty() {
            writeln!(page, ".PP\nIt also takes the flags under: {}.", Vec::from_iter(shared).join("; "))?;
        }
    }

    for section in command.get_after_help().map(ToString::to_string).unwrap_or_default().split("\n\n") {
        let (heading, body) = section.split_once(":\n").unwrap_or(("Notes", section));
        writeln!(page, ".SH {}", heading.to_uppercase())?;
        verbatim(body.lines().map(str::trim), page)?;
    }
    Ok(())
}

/// Lines that roff leaves as they are, so that they can be pasted into a shell.
fn verbatim<'a>(lines: impl Iterator<Item = &'a str>, page: &mut impl Write) -> io::Result<()> {
    writeln!(page, ".nf")?;
    for line in lines {
        writeln!(page, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq"))?;
    }
    writeln!(page, ".fi")
}

fn list_flags(path: &str, command: &Command, list: &mut impl Write) -> io::Result<()> {
    writeln!(list, "{path}")?;
    for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
        let name = arg.get_long().map_or_else(|| arg.get_id().as_str().to_uppercase(), |long| format!("--{long}"));
        let values = arg.get_num_args().unwrap_or_default();
        let need = if arg.is_required_set() { "required" } else { "optional" };
        writeln!(list, "{path} {name}: {need}, takes {values}")?;

        let shorts = arg.get_short().map(|short| format!("also -{short}"));
        let aliases = arg.get_all_aliases().into_iter().flatten().map(|alias| format!("also --{alias}"));
        let variable = arg.get_env().map(|variable| format!("also ${}", variable.display()));
        let mut facts: Vec<String> = shorts.into_iter().chain(aliases).chain(variable).collect();
        if values.takes_values() {
            facts.extend(arg.get_default_values().iter().map(|value| format!("default {}", value.display())));
            for value in arg.get_possible_values().into_iter().filter(|value| !value.is_hide_set()) {
                facts.extend(value.get_name_and_aliases().map(|name| format!("may be {name}")));
            }
        }
        facts.iter().try_for_each(|fact| writeln!(list, "{path} {name}: {fact}"))?;
    }
    command.get_subcommands().try_for_each(|inner| list_flags(&format!("{path} {}", inner.get_name()), inner, list))
}
