// The real Claude Agent SDK, with a scripted model on loopback. It gets a scratch home, no variable of ours and
// a made-up key, and reads no settings but those that a test gives it.
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { query } from "@anthropic-ai/claude-agent-sdk";
import { serveFetch } from "../../support/serve-fetch.mjs";

export function scratchSite(t) {
  const root = realpathSync(
    mkdtempSync(join(tmpdir(), "governed-tools-host-")),
  );
  t.after(() => rmSync(root, { recursive: true, maxRetries: 5 }));
  const [home, project, gate] = ["home", "project", "gate"].map((name) =>
    join(root, name),
  );
  for (const folder of [home, project]) mkdirSync(folder);
  return { home, project, gate };
}

function streamed(model, blocks) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = {
    id: `msg_${crypto.randomUUID()}`,
    type: "message",
    role: "assistant",
    model,
    content: [],
    usage,
  };
  const events = [
    { type: "message_start", message },
    ...blocks.flatMap(({ input, text, ...block }, index) => [
      {
        type: "content_block_start",
        index,
        content_block: { ...block, ...(input ? { input: {} } : { text: "" }) },
      },
      {
        type: "content_block_delta",
        index,
        delta: input
          ? { type: "input_json_delta", partial_json: JSON.stringify(input) }
          : { type: "text_delta", text },
      },
      { type: "content_block_stop", index },
    ]),
    {
      type: "message_delta",
      delta: { stop_reason: blocks[0].input ? "tool_use" : "end_turn" },
      usage,
    },
    { type: "message_stop" },
  ];
  const body = events
    .map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
    .join("");
  return new Response(body, {
    headers: { "content-type": "text/event-stream" },
  });
}

/** Each turn is `{ name: [tool, input] }`, and its calls are made together. Gives what the model was told, by name. */
export async function runAgent(t, { home, project }, turns, options) {
  const left = [...turns];
  const url = await serveFetch(t, async (request) => {
    if (new URL(request.url).pathname !== "/v1/messages")
      return new Response("{}", { status: 404 });
    const { model, tools } = await request.json();
    const calls = Object.entries((tools?.length && left.shift()) || {});
    const uses = calls.map(([id, [name, input]]) => ({
      type: "tool_use",
      id: `toolu_${id}`,
      name,
      input,
    }));
    return streamed(
      model,
      uses.length > 0 ? uses : [{ type: "text", text: "Done." }],
    );
  });
  const env = {
    PATH: "/usr/bin:/bin",
    HOME: home,
    CLAUDE_CONFIG_DIR: join(home, ".claude"),
    CLAUDE_CODE_MANAGED_SETTINGS_PATH: join(home, "managed"),
    CLAUDE_CODE_TMPDIR: home,
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: "made-up",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_TELEMETRY: "1",
    DISABLE_ERROR_REPORTING: "1",
    DISABLE_AUTOUPDATER: "1",
    DO_NOT_TRACK: "1",
  };
  const told = {};
  let sessionId;
  const fixed = {
    cwd: project,
    env,
    settingSources: [],
    strictMcpConfig: true,
    permissionMode: "default",
  };
  for await (const message of query({
    prompt: "Go.",
    options: { ...fixed, ...options },
  })) {
    sessionId ??= message.session_id;
    if (message.type !== "user" || !Array.isArray(message.message.content))
      continue;
    for (const { tool_use_id, content, is_error = false } of message.message
      .content)
      if (tool_use_id)
        told[tool_use_id.slice("toolu_".length)] = {
          isError: is_error,
          text: JSON.stringify(content),
        };
  }
  return { told, sessionId };
}
