//! Servers' prompts as slash commands.

use agent_core::{
    CommandInfo, PartError, PromptExpander, Scope, async_trait,
    context::{Expansion, parse_slash_command},
};
use serde_json::{Map, Value, json};

use crate::{McpServers, content, inventory::ListedPrompt};

#[async_trait]
impl PromptExpander for McpServers {
    /// Lists the prompts known now. Waiting could deadlock with a host that asks before it serves its own servers.
    async fn commands(&self) -> Vec<CommandInfo> {
        let prompts = self.all().flat_map(|server| server.inventory().prompts.clone());
        let info = |prompt: ListedPrompt| CommandInfo::new(&prompt.command, &prompt.description, hint(&prompt));
        prompts.map(info).collect()
    }

    async fn expand(&self, text: &str, scope: &Scope) -> Result<Option<Expansion>, PartError> {
        let Some((command, words)) = parse_slash_command(text) else { return Ok(None) };
        let Some(server) = self.owner_of(command) else { return Ok(None) };
        server.ready().await.map_err(|error| format!("/{command} cannot be used: {error}"))?;
        let inventory = server.inventory();
        let prompt = inventory.prompts.iter().find(|prompt| prompt.command == command);
        let prompt = prompt.ok_or_else(|| format!("The MCP server `{}` has no prompt /{command}", server.name))?;

        let (arguments, rest) = arguments(prompt, words)?;
        let mut result = server
            .request("prompts/get", json!({"name": prompt.name, "arguments": arguments}), scope.trace.as_ref())
            .await?;
        server.context.secrets.mask_json(&mut result);
        let messages = result["messages"].as_array().into_iter().flatten();
        let blocks = messages.map(|message| content::block(&message["content"]));
        let mut expansion = Expansion::default();
        expansion.replacement = Some(blocks.chain((!rest.is_empty()).then(|| agent_core::Block::text(rest))).collect());
        Ok(Some(expansion))
    }
}

fn hint(prompt: &ListedPrompt) -> String {
    let shown = |(name, required): &(String, bool)| if *required { format!("<{name}>") } else { format!("[{name}]") };
    prompt.arguments.iter().map(shown).collect::<Vec<_>>().join(" ")
}

/// A word for each argument, and all that is left for the last. Also gives the words that no argument took.
fn arguments<'a>(prompt: &ListedPrompt, mut words: &'a str) -> Result<(Map<String, Value>, &'a str), String> {
    let mut values = Map::new();
    for (index, (name, required)) in prompt.arguments.iter().enumerate() {
        let is_last = index + 1 == prompt.arguments.len();
        let (value, rest) = words.split_once(char::is_whitespace).filter(|_| !is_last).unwrap_or((words, ""));
        if !value.is_empty() {
            values.insert(name.clone(), value.into());
        } else if *required {
            return Err(format!("The argument `{name}` is missing: /{} {}", prompt.command, hint(prompt)));
        }
        words = rest.trim_start();
    }
    Ok((values, words))
}
