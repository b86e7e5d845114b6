import { print } from "./print.mjs";

const PREVIEW_LENGTH = 64;

function preview(value) {
  const text = JSON.stringify(value) ?? "nothing";
  return text.length > PREVIEW_LENGTH
    ? `${text.slice(0, PREVIEW_LENGTH - 1)}…`
    : text;
}

function describe({ event_type: type, payload }) {
  const call = `${payload.agentName} ${payload.skillRef}`;
  if (type.startsWith("enforcement."))
    return ["REFUSED", `${payload.agentName}: ${payload.reason}`];
  switch (type) {
    case "proxy.session.opened":
      return ["opened", payload.label];
    case "proxy.check.allowed":
      return ["allowed", `${call} ${preview(payload.input)}`];
    case "proxy.result.recorded":
      return payload.error
        ? ["  error", preview(payload.error)]
        : ["  result", preview(payload.output)];
    case "proxy.session.closed":
      return ["closed", payload.label];
    default:
      return [type, preview(payload)];
  }
}

export function printTimeline(events) {
  for (const event of events) {
    const [what, detail] = describe(event);
    const time = new Date(event.occurred_at).toISOString().slice(11, 23);
    print(`${time}  ${what.padEnd(8)}  ${detail}`);
  }
}
