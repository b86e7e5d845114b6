//! Generates the editors' JSON Schemas from the types that decode the files.
//!
//! This is test code, so the module carries none of it. The test fails when `pkg-template/schemas/` is
//! stale, and rewrites it when `UPDATE_SCHEMAS` is set.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::ConfigFile;
use crate::gate::{GateUser, NotifyTarget};
use crate::json::Nulls;
use crate::keeperhub::KeeperHubOptions;
use crate::policy::limits::SKILL_REF_PATTERN;
use crate::policy::{ApprovalRule, Policy};
use crate::sbo3l::policy::PaymentPolicy;

fn in_place_or_file(schema_file: &str) -> Schema {
    json_schema!({ "oneOf": [{ "type": "string", "minLength": 1 }, { "$ref": schema_file }] })
}

pub(crate) fn policy_or_file(_: &mut SchemaGenerator) -> Schema {
    in_place_or_file("policy.json")
}

pub(super) fn payments_or_file(_: &mut SchemaGenerator) -> Schema {
    in_place_or_file("payments.json")
}

pub(crate) fn approval_without_threshold(generator: &mut SchemaGenerator) -> Schema {
    without::<ApprovalRule>("above", generator)
}

pub(super) fn keeperhub(generator: &mut SchemaGenerator) -> Schema {
    without::<KeeperHubOptions>("token", generator)
}

pub(super) fn users(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "array", "items": without::<GateUser>("apiKey", generator) })
}

pub(super) fn notify(generator: &mut SchemaGenerator) -> Schema {
    let mut target = without::<NotifyTarget>("url", generator);
    let variable =
        |about| json!({ "description": about, "type": "string", "pattern": "^[A-Za-z_]\\w*$" });
    if let Some(properties) = properties_of(&mut target) {
        properties.remove("secret");
        properties.insert(
            "urlEnv".into(),
            variable("The variable that holds the receiver's URL."),
        );
        properties.insert(
            "secretEnv".into(),
            variable("The variable that holds the signing secret."),
        );
    }
    target.insert("required".into(), json!(["urlEnv"]));
    json_schema!({ "type": "array", "items": target })
}

pub(super) fn skill_of_each_tool(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "minProperties": 1,
        "additionalProperties": { "type": "string", "pattern": SKILL_REF_PATTERN },
    })
}

pub(super) fn mcp_servers(generator: &mut SchemaGenerator) -> Schema {
    let server = generator.subschema_for::<super::mcp::McpServerSettings>();
    json_schema!({ "type": "object", "minProperties": 1, "additionalProperties": server })
}

/// Returns the schema of `T` without a field that a config file may not hold.
fn without<T: JsonSchema>(field: &str, generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<T>();
    properties_of(&mut schema).and_then(|properties| properties.remove(field));
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name != field);
    }
    schema
}

fn properties_of(schema: &mut Schema) -> Option<&mut Map<String, Value>> {
    schema.get_mut("properties")?.as_object_mut()
}

/// schemars lets every `Option` be null, but with `Nulls::Refused` a field can only be left out.
fn refuse_null_fields(schema: &mut Schema) {
    for field in properties_of(schema).into_iter().flat_map(Map::values_mut) {
        if let Some(types) = field.get_mut("type")
            && let Some([only, null]) = types.as_array().map(Vec::as_slice)
            && null == "null"
        {
            *types = only.clone();
        }
        // An optional enum is a choice between its own schema and null.
        if let Some(field) = field.as_object_mut()
            && let Some(Value::Array(choices)) = field.get("anyOf")
            && let [Value::Object(only), null] = choices.as_slice()
            && null["type"] == "null"
        {
            let mut merged = only.clone();
            field.remove("anyOf");
            merged.append(field);
            *field = merged;
        }
    }
}

/// Removes what would only be noise in an editor, and formats such as `uint32`, which validators do not know.
fn tidy(schema: &mut Schema) {
    if schema
        .remove("format")
        .is_some_and(|format| format == "uint32")
        && schema.get("maximum").is_none()
    {
        schema.insert("maximum".into(), u32::MAX.into());
    }
    let is_empty =
        |default: &Value| [Value::Null, json!(""), json!([]), json!({})].contains(default);
    if schema.get("default").is_some_and(is_empty) {
        schema.remove("default");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ").replace('`', "");
    }
}

fn schema_of<T: JsonSchema>(title: &str, nulls: Nulls) -> Schema {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    settings.inline_subschemas = true;
    if nulls == Nulls::Refused {
        settings = settings.with_transform(RecursiveTransform(refuse_null_fields));
    }
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.insert("title".into(), title.into());
    schema
}

fn payments_schema() -> Schema {
    let mut schema = schema_of::<PaymentPolicy>("SBO3L payment policy", Nulls::Absent);
    let about = "For editors. The governed-tools command ignores it; createGate and the SBO3L daemon refuse it.";
    let key = json!({ "description": about, "type": "string" });
    properties_of(&mut schema).and_then(|properties| properties.insert("$schema".into(), key));
    schema
}

#[test]
fn the_checked_in_schemas_are_those_of_the_types() -> Result<(), Box<dyn std::error::Error>> {
    for (name, schema) in [
        (
            "config",
            schema_of::<ConfigFile>("governed-tools config", Nulls::Refused),
        ),
        (
            "policy",
            schema_of::<Policy>("governed-tools tool policy", Nulls::Refused),
        ),
        (
            "policy-tests",
            schema_of::<crate::gate::rehearsal::PolicyTests>(
                "Tests of a governed-tools policy",
                Nulls::Refused,
            ),
        ),
        ("payments", payments_schema()),
    ] {
        let file = format!(
            "{}/pkg-template/schemas/{name}.json",
            env!("CARGO_MANIFEST_DIR")
        );
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&file, serde_json::to_string_pretty(&schema)? + "\n")?;
        }
        let checked_in: Schema = serde_json::from_str(&std::fs::read_to_string(&file)?)?;
        assert!(
            checked_in == schema,
            "{file} is stale; run `cargo test --lib schemas` with UPDATE_SCHEMAS=1"
        );
    }
    Ok(())
}
