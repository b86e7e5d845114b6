// Evaluates an expression as a user can: as the condition of a rule, through `explain`.
import { createGate } from "governed-tools";

/**
 * Loads a condition. Gives `{ refused }` with the message, or else `{ on(args) }`, which resolves to
 * `{ holds }` or to `{ error }` with the reason.
 */
export function condition(when) {
  const policy = {
    skills: { "tool@1": {} },
    roles: { user: { grants: ["tool@1"] } },
    agents: { bot: { role: "user" } },
    // Reading `args` first keeps the gate from warning that a constant condition can never match.
    rules: [
      {
        id: "probe",
        when: `size(args) >= 0 ? (${when}\n) : true`,
        effect: "deny",
      },
    ],
  };
  let client;
  try {
    client = createGate({ policy }).client();
  } catch (error) {
    if (error.code !== "invalid_policy") throw error;
    return { refused: error.message };
  }
  const on = async (input) => {
    const { decision, code, reason } = await client.gate.explain({
      agentName: "bot",
      skillRef: "tool@1",
      input,
    });
    return code === "rule_unreadable"
      ? { error: reason }
      : { holds: decision === "deny" };
  };
  return { on };
}

export class TypeName {
  constructor(name) {
    this.name = name;
  }
}

/** CEL's text for a value. An int is a bigint, a map is a `Map`, and every letter of a string is escaped. */
export function literal(value) {
  if (value instanceof TypeName) return value.name;
  if (Array.isArray(value)) return `[${value.map(literal)}]`;
  if (value instanceof Map)
    return `{${[...value].map((entry) => entry.map(literal).join(":"))}}`;
  if (typeof value === "number")
    return `double("${Object.is(value, -0) ? "-0" : value}")`;
  if (typeof value !== "string") return String(value);
  return `"${[...value].map((letter) => `\\U${letter.codePointAt(0).toString(16).padStart(8, "0")}`).join("")}"`;
}

/** A condition that holds only if `subject` is exactly this value, with its type at every depth. */
function isExactly(subject, value, strings) {
  if (Array.isArray(value) || value instanceof Map) {
    const entries = Array.isArray(value)
      ? value.map((item, index) => [BigInt(index), item])
      : [...value];
    const parts = entries.map(([key, item]) =>
      isExactly(`${subject}[${literal(key)}]`, item, strings),
    );
    const type = Array.isArray(value) ? "list" : "map";
    return [
      `type(${subject}) == ${type}`,
      `size(${subject}) == ${entries.length}`,
      ...parts,
    ].join(" && ");
  }
  // An expected string arrives as an argument, so that a fault in reading escapes cannot cancel itself out.
  if (typeof value === "string")
    return `${subject} == args.expected[${strings.push(value) - 1}]`;
  if (Number.isNaN(value)) return `${subject} != ${subject}`;
  const type = { bigint: "int", number: "double" }[typeof value];
  return `${type ? `type(${subject}) == ${type} && ` : ""}${subject} == ${literal(value)}`;
}

/**
 * What we make of `source`: `{ refused }`, `{ error }`, or `{ isExpected }` if it has a value.
 * With no `expected`, no value is the expected one.
 */
export async function evaluate(source, expected, args = {}) {
  const loaded = condition(`size([${source}\n]) == 1`);
  const outcome = loaded.refused ? loaded : await loaded.on(args);
  if (!outcome.holds) return outcome;
  if (expected === undefined) return { isExpected: false };
  const strings = [];
  const comparison = condition(
    `[${source}\n].all(result, ${isExactly("result", expected, strings)})`,
  );
  return {
    isExpected:
      (await comparison.on?.({ ...args, expected: strings }))?.holds === true,
  };
}

/** The two errors that we add to CEL's. */
export const ADDED_ERROR =
  /is not of the type that it is compared with|a double cannot hold exactly/;
