/** Reads a JSON or YAML file into values that remember where they were written. */

import { dirname, isAbsolute, join } from "node:path";
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from "yaml";
import { isRecord } from "../common/is-record.js";
import { placeInExpression } from "./expression-place.js";
import { describe, Exit, Failure } from "./failure.js";
import { damageIn, leadingOddSpace, noteOnOddSpace } from "./pasted.js";
import { readText } from "./text-file.js";

export type Path = readonly (string | number)[];

/** Something wrong in a file, as `file:line:column: what`. */
export class Mistake extends Failure {
  constructor(message: string, excerpt?: string[]) {
    super(Exit.Usage, message, excerpt);
  }
}

interface Source {
  file: string;
  text: string;
  document: Document;
  lines: LineCounter;
}

function place({ file, lines }: Source, offset: number): string {
  const { line, col } = lines.linePos(offset);
  return `${file}:${line}:${col}`;
}

function startOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}

/**
 * Returns the node at `path`, and where its key or item begins. For a missing
 * node, it returns where the parent begins.
 */
function locate(
  document: Document,
  path: Path,
): { node: unknown; offset: number } {
  let node: unknown = document.contents;
  let offset = startOf(node) ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && key.value === step)
      : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    offset = startOf(pair?.key ?? node) ?? offset;
  }
  return { node: isAlias(node) ? node.resolve(document) : node, offset };
}

/** Writes a path in the form `roles.clerk.grants[0]`. */
function spell(path: Path): string {
  const steps = path.map((step) =>
    typeof step === "number" ? `[${step}]` : `.${step}`,
  );
  return steps.join("").replace(/^\./, "");
}

/** A value in a file, and its place there. The core checks the value. */
export class Setting {
  readonly value: unknown;
  readonly #source: Source;
  readonly #path: Path;

  constructor(source: Source, path: Path, value: unknown) {
    this.#source = source;
    this.#path = path;
    this.value = value;
  }

  get file(): string {
    return this.#source.file;
  }

  get given(): boolean {
    return this.value !== undefined;
  }

  at(...steps: Path): Setting {
    const child = (parent: unknown, step: string | number) =>
      parent instanceof Object && Object.hasOwn(parent, step)
        ? Reflect.get(parent, step)
        : undefined;
    return new Setting(
      this.#source,
      [...this.#path, ...steps],
      steps.reduce(child, this.value),
    );
  }

  /** The place, as `file:line:column`. */
  get place(): string {
    return place(
      this.#source,
      locate(this.#source.document, this.#path).offset,
    );
  }

  mistake(problem: string): Mistake {
    const { node } = locate(this.#source.document, this.#path);
    // The core does not tell a list of one expression from that expression.
    const inside = placeInExpression(
      problem,
      isSeq(node) ? node.items[0] : node,
      this.#source.text,
    );
    const where = inside ? place(this.#source, inside.offset) : this.place;
    const what =
      inside?.problem ??
      problem + noteOnOddSpace(this.#path.at(-1), this.value);
    return new Mistake(
      [where, spell(this.#path), what].filter(Boolean).join(": "),
      inside?.excerpt,
    );
  }

  /**
   * Returns the path of the file `name`, relative to the folder of the file
   * that holds this setting.
   */
  fileNamed(name: string): string {
    return isAbsolute(name) ? name : join(dirname(this.file), name);
  }
}

const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"|\/\/.*|\/\*[\s\S]*?\*\//g;

/** Replaces comments with spaces, so that lines and columns stay true. */
function withoutComments(json: string): string {
  return json.replace(STRING_OR_COMMENT, (found) =>
    found.startsWith('"') ? found : found.replace(/./g, " "),
  );
}

/** YAML 1.2 includes JSON, so one parser gives both their positions, and refuses a repeated key in both. */
export function readSettings(file: string): Setting {
  const isJson = /\.jsonc?$/i.test(file);
  // A lone CR ends a line in YAML, but the parser would let a comment run on past it.
  const text = readText(file).replace(/\r\n?/g, "\n");
  const lines = new LineCounter();
  const parsed = isJson ? withoutComments(text) : text;
  const document = parseDocument(parsed, {
    schema: isJson ? "json" : "core",
    lineCounter: lines,
    merge: !isJson,
    stringKeys: true,
    resolveKnownTags: false,
    // Its pretty errors quote the lines around them, which may hold a key.
    prettyErrors: false,
  });
  const source = { file, text, document, lines };
  const mistakeAt = (offset: number | undefined, problem: string) =>
    new Mistake(`${place(source, offset ?? 0)}: ${problem}`);
  const [fault] = [...document.errors, ...document.warnings];
  const damage = fault && damageIn(parsed);
  if (damage) throw mistakeAt(damage.offset, damage.problem);
  if (fault?.code === "MULTIPLE_DOCS")
    throw mistakeAt(fault.pos[0], "the file must hold one document");
  if (fault)
    throw mistakeAt(
      fault.pos[0],
      `not valid ${isJson ? "JSON" : "YAML"}: ${fault.message}`,
    );
  visit(document, {
    Scalar(_, node) {
      const oddSpace =
        node.type === "PLAIN" && leadingOddSpace(String(node.value));
      if (oddSpace) throw mistakeAt(startOf(node), oddSpace);
      // The core reads JSON, in which these would become null.
      if (typeof node.value === "number" && !Number.isFinite(node.value)) {
        throw mistakeAt(
          startOf(node),
          "a number must be finite; put text in quotes",
        );
      }
    },
    Alias(_, node, ancestors) {
      const target = node.resolve(document);
      if (!target)
        throw mistakeAt(
          startOf(node),
          `no anchor &${node.source} comes before this alias`,
        );
      if (ancestors.includes(target))
        throw mistakeAt(
          startOf(node),
          "an alias cannot be inside its own anchor",
        );
    },
  });
  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    throw mistakeAt(0, describe(error));
  }
  const root = new Setting(source, [], value);
  if (value === null) throw root.mistake("the file is empty");
  if (!isRecord(value)) throw root.mistake("must be an object");
  return root;
}
