// Writes the OpenAPI document of the table in src/makerchecker/routes/table.rs, as the core declares it.
import { readFileSync } from "node:fs";
import { STATUS_CODES } from "node:http";
import { join } from "node:path";
import { API, TypeFlags } from "typescript/sync";
import { generated, root } from "../paths.mjs";
import { Schemas } from "./json-schema.mjs";

const DECLARATIONS = join(generated, "core.d.ts");

const byName = (members) =>
  Object.fromEntries(members.map((member) => [member.name, member]));

function content(schemas, type) {
  const media = (part) => [
    part.flags & TypeFlags.String ? "text/plain" : "application/json",
    { schema: schemas.of(part) },
  ];
  const mayBeText =
    type.isUnionType() &&
    type.getTypes().some(({ flags }) => flags & TypeFlags.String);
  return Object.fromEntries((mayBeText ? type.getTypes() : [type]).map(media));
}

/** A query or a header has no null: it is left out. */
const parameters = (schemas, holder) =>
  (holder ? schemas.members(holder.type) : []).map(
    ({ name, type, required, description }) => ({
      name,
      description,
      required,
      schema: schemas.of(type.getNonNullableType(), name),
    }),
  );

function responses(schemas, parts, path) {
  const answers = Object.values(parts)
    .filter(({ name }) => name in STATUS_CODES || name === "default")
    .map(({ name, type, description }) => [
      name,
      {
        description: description ?? STATUS_CODES[name] ?? "Refused",
        content: content(schemas, type),
      },
    ]);
  const headers = parameters(schemas, parts.answerHeaders).map(
    ({ name, ...header }) => [name, header],
  );
  if (headers.length > 0)
    for (const [, answer] of answers)
      answer.headers = Object.fromEntries(headers);
  if (path.startsWith("/api/"))
    answers.push(["default", { $ref: "#/components/responses/Refused" }]);
  return Object.fromEntries(answers);
}

function operation(schemas, tag, name, parts, summary) {
  const method = parts.method.type.value.toLowerCase();
  const pathId = parts.pathId?.type.value ?? "id";
  const path = parts.path.type.value.replace(":", `{${pathId}}`);
  const query = method === "get" ? parts.input : undefined;
  const body = method === "get" ? undefined : parts.input;
  const places = {
    path: path.includes("{")
      ? [{ name: pathId, required: true, schema: { type: "string" } }]
      : [],
    query: parameters(schemas, query),
    header: parameters(schemas, parts.headers),
  };
  const all = Object.entries(places).flatMap(([place, list]) =>
    list.map((one) => ({ in: place, ...one })),
  );
  return {
    path,
    method,
    operationId:
      parts.operationId?.type.value ?? name[0].toLowerCase() + name.slice(1),
    summary,
    tags: [tag],
    security: parts.public && [],
    parameters: all.length > 0 ? all : undefined,
    requestBody: body && {
      required: true,
      content: content(schemas, body.type),
    },
    responses: responses(schemas, parts, path),
  };
}

function document(checker) {
  const module = checker.getSymbolOfSourceFile(DECLARATIONS);
  const exported = (name) =>
    checker.getDeclaredTypeOfSymbol(
      checker.getMemberInModuleExports(module, name),
    );
  const schemas = new Schemas(checker);
  const paths = {};
  for (const tag of schemas.members(exported("RouteTable"))) {
    for (const { name, type, description } of schemas.members(tag.type)) {
      const parts = byName(schemas.members(type));
      // A gate refuses the routes that have no answer.
      if (!Object.keys(parts).some((part) => part in STATUS_CODES)) continue;
      const { path, method, ...described } = operation(
        schemas,
        tag.name,
        name,
        parts,
        description,
      );
      paths[path] = { ...paths[path], [method]: described };
    }
  }
  const refused = {
    description: "Refused",
    content: content(schemas, exported("Refusal")),
  };
  const { name, version, description } = JSON.parse(
    readFileSync(join(root, "package.json"), "utf8"),
  );
  return {
    openapi: "3.1.0",
    info: { title: name, version, description },
    security: [{ key: [] }],
    paths,
    components: {
      securitySchemes: {
        key: {
          type: "http",
          scheme: "bearer",
          description:
            "A user's key. A payment request may carry an agent's JWT instead.",
        },
      },
      responses: { Refused: refused },
      schemas: schemas.named,
    },
  };
}

export function describeRoutes() {
  const compiler = new API({ cwd: root });
  try {
    const { options } = compiler.parseConfigFile(join(root, "tsconfig.json"));
    const program = compiler.createProgram([DECLARATIONS], {
      ...options,
      types: [],
    });
    return document(program.getProject().checker);
  } finally {
    compiler.close();
  }
}
