/** The shape of a command, and the reading of its arguments. */

import { type ParseArgsConfig, parseArgs } from "node:util";
import { describe, Exit, UsageError } from "./failure.js";
import { print } from "./terminal.js";

export type Command = (args: string[]) => Promise<Exit>;

type Options = NonNullable<ParseArgsConfig["options"]>;

export type Flags<Known extends Options> = {
  [Name in keyof Known]?: Known[Name] extends { type: "boolean" }
    ? boolean
    : Known[Name] extends { multiple: true }
      ? string[]
      : string;
};

interface Invocation<Known extends Options> {
  flags: Flags<Known>;
  operands: string[];
  /** What follows `--`, for a command that runs a program. */
  program: string[];
}

interface Definition<Known extends Options> {
  help: string;
  options: Known;
  /** The most operands that the command takes. The default is 0. */
  operands?: number;
  runsProgram?: boolean;
  run(invocation: Invocation<Known>): Promise<Exit>;
}

function parse(args: string[], known: Options) {
  const options: Options = { ...known, help: { type: "boolean", short: "h" } };
  try {
    return parseArgs({ args, options, allowPositionals: true });
  } catch (error) {
    // Only Node's first sentence fits every command.
    throw new UsageError(describe(error).split(/\.\s/)[0] ?? "");
  }
}

export function defineCommand<const Known extends Options>(
  definition: Definition<Known>,
): Command {
  return async (args) => {
    const end =
      definition.runsProgram && args.includes("--")
        ? args.indexOf("--")
        : args.length;
    const { values, positionals: operands } = parse(
      args.slice(0, end),
      definition.options,
    );
    if (values.help) {
      print(definition.help.split("\n"));
      return Exit.Ok;
    }
    // An unset shell variable must not read as "no such option": `--key "$KEY"` would pin nothing.
    const empty = Object.keys(values).find((name) =>
      [values[name]].flat().includes(""),
    );
    if (empty) throw new UsageError(`--${empty} needs a value`);
    const extra = operands[definition.operands ?? 0];
    if (extra !== undefined)
      throw new UsageError(`unexpected argument "${extra}"`);
    return definition.run({
      flags: values as Flags<Known>,
      operands,
      program: args.slice(end + 1),
    });
  };
}

/** A command whose first argument chooses among others. */
export function commandGroup(
  help: string,
  commands: Record<string, Command>,
): Command {
  return async ([name, ...args]) => {
    if (name === "--help" || name === "-h") {
      print(help.split("\n"));
      return Exit.Ok;
    }
    const command =
      name !== undefined && Object.hasOwn(commands, name)
        ? commands[name]
        : undefined;
    if (command) return command(args);
    const problem =
      name === undefined ? "a command is needed" : `unknown command "${name}"`;
    throw new UsageError(
      `${problem}; expected one of: ${Object.keys(commands).join(", ")}`,
    );
  };
}
