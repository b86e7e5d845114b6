// The events that Claude Code sends to a hook.

export const before = (
  tool_name,
  tool_input,
  tool_use_id = "toolu_1",
  session_id = "host-session",
) => ({
  session_id,
  transcript_path: "/nowhere",
  cwd: "/nowhere",
  hook_event_name: "PreToolUse",
  tool_name,
  tool_input,
  tool_use_id,
});

export const succeeded = (call, tool_response) => ({
  ...call,
  hook_event_name: "PostToolUse",
  tool_response,
});

export const failed = (call, error) => ({
  ...call,
  hook_event_name: "PostToolUseFailure",
  error,
});
