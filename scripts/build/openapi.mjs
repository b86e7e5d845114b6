// Writes the OpenAPI document of the routes in pkg-template/openapi/routes.ts, whose types come from Rust.
import { readFileSync } from "node:fs";
import { STATUS_CODES } from "node:http";
import { join } from "node:path";
import { API, TypeFlags } from "typescript/sync";
import { root, template } from "../paths.mjs";
import { Schemas } from "./json-schema.mjs";

const ROUTES = join(template, "openapi/routes.ts");

const byName = (members) => Object.fromEntries(members.map((member) => [member.name, member]));

function content(schemas, type) {
  const media = (part) => [
    part.flags & TypeFlags.String ? "text/plain" : "application/json",
    { schema: schemas.of(part) },
  ];
  const mayBeText = type.isUnionType() && type.getTypes().some(({ flags }) => flags & TypeFlags.String);
  return Object.fromEntries((mayBeText ? type.getTypes() : [type]).map(media));
}

/** A query or a header has no null: it is left out. */
const parameters = (schemas, holder) =>
  (holder ? schemas.members(holder.type) : []).map(({ name, type, required, description }) => ({
    name,
    description,
    required,
    schema: schemas.of(type.getNonNullableType(), name),
  }));

function responses(schemas, parts, path) {
  const answers = Object.values(parts)
    .filter(({ name }) => name in STATUS_CODES || name === "default")
    .map(({ name, type, description }) => [
      name,
      { description: description ?? STATUS_CODES[name] ?? "Refused", content: content(schemas, type) },
    ]);
  const headers = parameters(schemas, parts.answerHeaders).map(({ name, ...header }) => [name, header]);
  if (headers.length > 0) answers[0][1].headers = Object.fromEntries(headers);
  if (path.startsWith("/api/")) answers.push(["default", { $ref: "#/components/responses/Refused" }]);
  return Object.fromEntries(answers);
}

function operation(schemas, tag, { name, type, description }) {
  const parts = byName(schemas.members(type));
  const [method, path] = parts.route.type.value.split(" ");
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    required: true,
    schema: { type: "string" },
  }));
  const places = {
    path: inPath,
    query: parameters(schemas, parts.query),
    header: parameters(schemas, parts.headers),
  };
  const all = Object.entries(places).flatMap(([place, list]) => list.map((one) => ({ in: place, ...one })));
  return {
    path,
    method: method.toLowerCase(),
    operationId: name,
    summary: description,
    tags: [tag],
    security: parts.public && [],
    parameters: all.length > 0 ? all : undefined,
    requestBody: parts.body && { required: true, content: content(schemas, parts.body.type) },
    responses: responses(schemas, parts, path),
  };
}

function document(checker) {
  const module = checker.getSymbolOfSourceFile(ROUTES);
  const exported = (name) => checker.getDeclaredTypeOfSymbol(checker.getMemberInModuleExports(module, name));
  const schemas = new Schemas(checker);
  const paths = {};
  for (const tag of schemas.members(exported("Tags"))) {
    for (const member of schemas.members(tag.type)) {
      const { path, method, ...described } = operation(schemas, tag.name, member);
      paths[path] = { ...paths[path], [method]: described };
    }
  }
  const refused = { description: "Refused", content: content(schemas, exported("Refusal")) };
  const { name, version, description } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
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
          description: "A user's key. A payment request may carry an agent's JWT instead.",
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
    const program = compiler.createProgram([ROUTES], { ...options, types: [] });
    return document(program.getProject().checker);
  } finally {
    compiler.close();
  }
}
