//! `cargo xtask types`: the libraries' result types, from `leash-cli schema --results`.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::Library;
use crate::cargo::{Metadata, debug_binary, output};

const BANNER: &str = "Generated from the Rust types by `cargo xtask types`. Do not edit.";

/// A file, and what it should hold.
pub(super) struct Generated(PathBuf, String);

impl Generated {
    pub(super) fn check(&self) -> Result<()> {
        let is_current = fs::read_to_string(&self.0).is_ok_and(|text| text == self.1);
        ensure!(is_current, "{} does not match the Rust types; run `cargo xtask types`", self.0.display());
        Ok(())
    }
}

pub(crate) fn write(metadata: &Metadata) -> Result<()> {
    let binary = debug_binary()?;
    let mut files = Vec::from(typescript(&Library::typescript(metadata)?, &binary)?);
    files.push(python(&Library::python(metadata)?, &binary)?);
    for Generated(path, text) in files {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

pub(super) fn python(library: &Library, binary: &Path) -> Result<Generated> {
    // The generator would give a nested class a plain `{}` as its default.
    let schema = json!({ "$defs": definitions(binary, Value::is_object)? });
    let mut generator = library.tool(
        "datamodel-codegen --input-file-type=jsonschema --output-model-type=dataclasses.dataclass \
         --target-python-version=3.10 --use-standard-collections --use-union-operator --enum-field-as-literal=all \
         --use-field-description --use-schema-description --keyword-only --frozen-dataclasses --strict-nullable \
         --collapse-root-models --custom-file-header",
    );
    let code = filter(generator.arg(format!("\"\"\"The tools' results. {BANNER}\"\"\"")), &schema.to_string())?;
    // That stands for the schema's root, which is only a holder.
    let code = code.replace("Model = Any\n", "").replace("default_factory=lambda: []", "default_factory=list");
    let code = filter(&mut library.tool("ruff format --stdin-filename=results.py"), &code)?;
    Ok(Generated(library.folder.join("src/leash_cli/results.py"), code))
}

pub(super) fn typescript(library: &Library, binary: &Path) -> Result<[Generated; 2]> {
    let mut definitions = definitions(binary, |_| true)?;
    let mut shapes = Map::new();
    for (name, definition) in &mut definitions {
        let mut shape = Vec::new();
        for (field, schema) in definition.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            let (usual, item) = (schema["default"].clone(), schema["items"]["$ref"].as_str());
            match item.or(schema["$ref"].as_str().filter(|_| usual.is_object())) {
                Some(inner) => shape.push(json!([field, if item.is_some() { json!([]) } else { usual }, last(inner)])),
                None => shape.extend((!usual.is_null()).then(|| json!([field, usual]))),
            }
            // With anything beside a reference, the generator would make a numbered copy of the type.
            if let Some(reference) = schema["$ref"].as_str() {
                *schema = json!({ "tsType": last(reference), "description": schema["description"] });
            }
        }
        if !shape.is_empty() {
            shapes.insert(name.clone(), shape.into());
        }
    }
    let all: Map<_, _> =
        definitions.keys().map(|it| (it.clone(), json!({ "$ref": format!("#/$defs/{it}") }))).collect();
    let root = json!({
        "title": "Results", "description": "Every type here, by its name.", "type": "object",
        "required": all.keys().collect::<Vec<_>>(), "properties": all, "$defs": definitions,
    });
    let types = filter(&mut library.tool("json2ts --no-additionalProperties --bannerComment="), &root.to_string())?;
    let shapes = format!("export const shapes = {} as const;", Value::from(shapes));
    let file = |name: &str, code: &str| {
        let mut prettier = library.tool(&format!("prettier --stdin-filepath=src/{name}"));
        let code = filter(&mut prettier, &format!("// {BANNER}\n\n{code}"))?;
        anyhow::Ok(Generated(library.folder.join("src").join(name), code))
    };
    Ok([file("results.ts", &types)?, file("shapes.ts", &shapes)?])
}

fn last(reference: &str) -> &str {
    reference.trim_start_matches("#/$defs/")
}

/// The schema's definitions. A field is made required if the library fills in its default.
fn definitions(binary: &Path, is_filled_in: fn(&Value) -> bool) -> Result<Map<String, Value>> {
    let mut schema: Value = serde_json::from_str(&output(Command::new(binary).args(["schema", "--results"]))?)?;
    let mut definitions: Map<String, Value> = serde_json::from_value(schema["$defs"].take())?;
    for definition in definitions.values_mut() {
        let Some(fields) = definition["properties"].as_object() else { continue };
        let filled_in = fields.iter().filter(|(_, field)| field.get("default").is_some_and(is_filled_in));
        let required = definition["required"].as_array().into_iter().flatten().cloned();
        definition["required"] = required.chain(filled_in.map(|(name, _)| json!(name))).collect();
    }
    Ok(definitions)
}

/// A command's output for this input.
fn filter(command: &mut Command, input: &str) -> Result<String> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    Ok(output(command.stdin(file))? + "\n")
}
