// The client that the conformance suite runs, with its server's URL as the argument.
const { spawnSync } = require("node:child_process");

const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const oauth = context.client_id && {
  clientId: context.client_id,
  clientSecret: context.client_secret,
  privateKey: context.private_key_pem,
  assertion: context.valid_jwt,
  identityProvider: context.idp_id_token && {
    tokenUrl: context.idp_token_endpoint,
    clientId: context.idp_client_id,
    idToken: context.idp_id_token,
  },
};
const config = JSON.stringify({ mcpServers: { suite: { url: process.argv[2], required: true, oauth } } });
const task = process.env.LOADS_SKILL ? "Load the skill." : "Use the tools.";
const prompt = `${task}\nCalls: ${JSON.stringify(context.toolCalls ?? [])}`;
const flags = ["-p", prompt, "--allowedTools", "mcp__suite", "--mcp-config", config];
process.exit(spawnSync(process.env.AGENT ?? "agent", flags, { stdio: ["ignore", 1, 2] }).status ?? 1);
