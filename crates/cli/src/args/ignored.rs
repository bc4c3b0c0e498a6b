//! Flags of `claude` that ask for what this program does anyway, or that only concern a display.

use clap::Args;

#[derive(Args)]
pub(super) struct IgnoredArgs {
    #[arg(long, hide = true)]
    ax_screen_reader: bool,
    #[arg(long, hide = true)]
    enable_auto_mode: bool,
    #[arg(long, hide = true)]
    exclude_dynamic_system_prompt_sections: bool,
    #[arg(long, hide = true)]
    mcp_debug: bool,
    #[arg(long, hide = true)]
    no_chrome: bool,
    #[arg(long, hide = true)]
    teammate_mode: Option<String>,
}
