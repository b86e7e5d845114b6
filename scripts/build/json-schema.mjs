// Turns the compiler's types into JSON Schemas (2020-12).
import { SymbolFlags, TypeFlags } from "typescript/sync";
import { StepError } from "../process.mjs";

/** TypeScript has one kind of number. A member that is not named here is a double, which any number fits. */
const WHOLE_NUMBERS = new Set(
  `active_grant_count age_seconds allowed approved approved_count asked audit_chain_length count denied
  expiresInMs limit maxInvocationsPerRun maxSkillInvocations maxTokens minApprovals observed path
  policy_version required required_approvals schemaVersion status statusCode total uptime_seconds version
  waiting`.split(/\s+/),
);

/** Names that the compiler gives to a type that has none. */
const ANONYMOUS = /^__/;

const reference = (name) => ({ $ref: `#/components/schemas/${name}` });

export class Schemas {
  /** The schema of each named type that has been met. */
  named = { JsonObject: { type: "object", additionalProperties: true } };
  #checker;
  #typeIds = new Map();

  constructor(checker) {
    this.#checker = checker;
  }

  /** The members of an object type. */
  members(type) {
    return type.getProperties().map((symbol) => ({
      name: symbol.name,
      type: this.#checker.getTypeOfSymbol(symbol),
      required: !(symbol.flags & SymbolFlags.Optional),
      description: this.#describe(symbol),
    }));
  }

  /** `field` is the name of the member that has this type. */
  of(type, field) {
    const symbol = nameOf(type);
    if (
      !symbol ||
      (type.isTypeReference() &&
        this.#checker.getTypeArguments(type).length > 0)
    ) {
      return this.#inPlace(type, field);
    }
    const { name } = symbol;
    if (!this.#typeIds.has(name)) {
      this.#typeIds.set(name, type.id);
      this.named[name] = {
        description: this.#describe(symbol),
        ...this.#inPlace(type),
      };
    }
    if (this.#typeIds.get(name) !== type.id)
      throw new StepError(`two types of routes are named ${name}`);
    return reference(name);
  }

  #describe(symbol) {
    return (
      symbol.getDocumentationComment(this.#checker).replace(/\s+/g, " ") ||
      undefined
    );
  }

  #inPlace(type, field) {
    const is = (flags) => type.flags & flags;
    if (is(TypeFlags.Unknown)) return {};
    if (is(TypeFlags.Null)) return { type: "null" };
    if (is(TypeFlags.Boolean)) return { type: "boolean" };
    if (is(TypeFlags.String | TypeFlags.TemplateLiteral))
      return { type: "string" };
    if (is(TypeFlags.Number)) {
      return WHOLE_NUMBERS.has(field)
        ? { type: "integer", format: "int64" }
        : { type: "number", format: "double" };
    }
    if (type.isLiteralType()) {
      return {
        type: type.isNumberLiteralType() ? "integer" : typeof type.value,
        enum: [type.value],
      };
    }
    if (type.isUnionType()) return this.#union(type, field);
    if (this.#checker.isArrayType(type)) {
      return {
        type: "array",
        items: this.of(this.#checker.getTypeArguments(type)[0], field),
      };
    }
    if (type.isObjectType() || type.isIntersectionType())
      return this.#object(type);
    throw new StepError(
      `the type ${this.#checker.typeToString(type)} of a route has no JSON Schema`,
    );
  }

  #union(type, field) {
    // The origin is the union as it was written, in which a named union is still one part.
    const origin = type.getOrigin();
    const parts = (origin?.isUnionType() ? origin : type)
      .getTypes()
      .filter(({ flags }) => !(flags & TypeFlags.Undefined));
    const words = parts.filter((part) => part.isStringLiteralType());
    const truths = parts.filter((part) => part.isBooleanLiteralType());
    const merged = [...words, ...(truths.length === 2 ? truths : [])];
    const isNull = ({ flags }) => Number(flags === TypeFlags.Null);
    const anyOf = [
      ...(words.length > 0
        ? [{ type: "string", enum: words.map(({ value }) => value) }]
        : []),
      ...(truths.length === 2 ? [{ type: "boolean" }] : []),
      ...parts
        .filter((part) => !merged.includes(part))
        .sort((a, b) => isNull(a) - isNull(b))
        .map((part) => this.of(part, field)),
    ];
    return anyOf.length === 1 ? anyOf[0] : { anyOf };
  }

  #object(type) {
    const members = this.members(type);
    const values = type.getStringIndexType();
    // A generator would make up a name for each, and that of a role's `limits` is taken by `RoleLimits`.
    if (members.length === 0 && values?.flags & TypeFlags.Unknown)
      return reference("JsonObject");
    const required = members
      .filter((member) => member.required)
      .map(({ name }) => name);
    const property = ({ name, type, description }) => [
      name,
      { description, ...this.of(type, name) },
    ];
    return {
      type: "object",
      properties:
        members.length > 0
          ? Object.fromEntries(members.map(property))
          : undefined,
      required: required.length > 0 ? required : undefined,
      additionalProperties: values && this.of(values),
    };
  }
}

/** The symbol of an interface, or of a named union. A generic type such as `Omit` names no one schema. */
function nameOf(type) {
  const symbol = type.isUnionType() ? type.getAliasSymbol() : type.getSymbol();
  if (
    !symbol ||
    ANONYMOUS.test(symbol.name) ||
    type.getAliasTypeArguments().length > 0
  )
    return undefined;
  return symbol;
}
