// Calls a gate as a generated client would: by the OpenAPI document alone, which each request and answer must fit.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import Ajv from "ajv/dist/2020.js";

export const DOCUMENT = createRequire(import.meta.url)(
  "governed-tools/schemas/openapi.json",
);

export const OPERATIONS = Object.entries(DOCUMENT.paths).flatMap(
  ([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      path,
      method: method.toUpperCase(),
      ...operation,
    })),
);

/** The document lets a later gate add fields. Here a field that it does not describe is a mistake. */
const closed = (schema) =>
  JSON.parse(JSON.stringify(schema), (_, part) =>
    part?.type === "object" && part.properties
      ? { additionalProperties: false, ...part }
      : part,
  );

const ajv = new Ajv({
  validateFormats: false,
  inlineRefs: false,
  keywords: ["components"],
});
const inComponents = (schema) =>
  JSON.parse(JSON.stringify(closed(schema)).replaceAll('"#/', '"gate#/'));
ajv.addSchema({ components: closed(DOCUMENT.components) }, "gate");
const validators = new Map();

function assertFits(schema, value, what) {
  if (!validators.has(schema))
    validators.set(schema, ajv.compile(inComponents(schema)));
  const fits = validators.get(schema);
  assert.ok(
    fits(value),
    `${what}: ${JSON.stringify(fits.errors)} in ${JSON.stringify(value)}`,
  );
}

const resolved = (part) =>
  part.$ref
    ?.split("/")
    .slice(1)
    .reduce((at, key) => at[key], DOCUMENT) ?? part;
const bodySchema = ({ requestBody }) =>
  requestBody?.content["application/json"].schema;

/** Each operation, and each of its parameters, of its body's fields and of its answer's headers. */
const documented = () =>
  OPERATIONS.flatMap((operation) => {
    const { operationId, parameters = [], responses } = operation;
    const names = [
      ...parameters.map(({ name }) => name),
      ...Object.keys(resolved(bodySchema(operation) ?? {}).properties ?? {}),
      ...Object.values(responses).flatMap(({ headers = {} }) =>
        Object.keys(headers),
      ),
    ];
    return [operationId, ...names.map((name) => `${operationId} ${name}`)];
  });

function requestFor(operation, key, { body, ...given }) {
  const { operationId, method, parameters = [] } = operation;
  const query = new URLSearchParams();
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  let { path } = operation;
  for (const [name, value] of Object.entries(given)) {
    const parameter = parameters.find((parameter) => parameter.name === name);
    assert.ok(parameter, `${operationId} has no parameter ${name}`);
    assertFits(parameter.schema, value, `${operationId}'s ${name}`);
    if (parameter.in === "path") path = path.replace(`{${name}}`, value);
    else if (parameter.in === "query") query.set(name, value);
    else headers[name] = value;
  }
  assert.equal(
    body !== undefined,
    "requestBody" in operation,
    `${operationId}'s body`,
  );
  if (body) {
    assertFits(bodySchema(operation), body, `${operationId}'s body`);
    headers["content-type"] = "application/json";
  }
  return [`${path}?${query}`, { method, headers, body: JSON.stringify(body) }];
}

/** Asserts that the document describes this answer, and gives its body and the headers that it describes. */
export async function describedAnswer(operationId, response) {
  const { responses } = OPERATIONS.find(
    (operation) => operation.operationId === operationId,
  );
  const { status } = response;
  assert.equal(
    response.headers.get("governed-tools-gate"),
    "1",
    `${operationId}'s ${status}`,
  );
  const described =
    responses[status] ?? (response.ok ? undefined : responses.default);
  assert.ok(described, `${operationId} has no answer ${status}`);
  const { content, headers = {} } = resolved(described);
  const [type] = response.headers.get("content-type").split(";");
  assert.ok(content[type], `${operationId}'s ${status} is never ${type}`);
  const body = await (type === "application/json"
    ? response.json()
    : response.text());
  assertFits(content[type].schema, body, `${operationId}'s ${status}`);
  const sent = Object.keys(headers).filter((name) =>
    response.headers.has(name),
  );
  for (const name of sent)
    assertFits(headers[name].schema, response.headers.get(name), name);
  return {
    body,
    headers: Object.fromEntries(
      sent.map((name) => [name, response.headers.get(name)]),
    ),
  };
}

export function documentedCalls(url) {
  const tried = new Set();
  return {
    /** Gives `call(operationId, { body, ...parameters }, refusal?)`, where `refusal` is the status to expect. */
    as:
      (key) =>
      async (operationId, given = {}, refusal = undefined) => {
        const operation = OPERATIONS.find(
          (operation) => operation.operationId === operationId,
        );
        const [path, init] = requestFor(operation, key, given);
        const response = await fetch(url + path, init);
        const { body, headers } = await describedAnswer(operationId, response);
        assert.equal(
          response.ok ? undefined : response.status,
          refusal,
          `${operationId}: ${JSON.stringify(body)}`,
        );
        if (response.ok) {
          tried.add(operationId);
          for (const name of Object.keys({
            ...given,
            ...given.body,
            ...headers,
          })) {
            tried.add(`${operationId} ${name}`);
          }
        }
        return body;
      },
    /** What the document describes and no accepted call has used. */
    untried: () => documented().filter((name) => !tried.has(name)),
  };
}
