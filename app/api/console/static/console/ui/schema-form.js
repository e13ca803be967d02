/** A form for a JSON Schema. What is typed is kept as text by each field's name, and `readFields` makes the value. */

import { inWords } from "../core/format.js";
import { parseTyped, pretty } from "../core/json.js";
import { h } from "../core/view.js";
import { field, submitOnEnter } from "./controls.js";

const WHOLE = "value"; // the one field of a schema that is no object with properties
const MAX_DEPTH = 4;
const INPUT_TYPES = { date: "date", email: "email", uri: "url" };

export function schemaFields(schema, texts, onType) {
  const controls = fieldsOf(schema).map((each) => {
    const label = [each.label, !each.isRequired && h("span.muted", " (optional)")];
    const props = { value: textOf(each, texts), required: each.isRequired };
    const oninput = ({ target }) => onType({ ...texts, [each.name]: target.value });
    return field(label, control(each, { ...props, oninput }), each.schema.description);
  });
  return h("div.schema-fields", controls);
}

export function readFields(schema, texts) {
  const filled = fieldsOf(schema).filter((each) => textOf(each, texts) !== "");
  const entries = filled.map((each) => {
    const text = textOf(each, texts);
    return [each.name, each.schema.type === "string" && !each.choices ? text : parseTyped(text, each.label)];
  });
  return resolved(schema, schema).properties ? Object.fromEntries(entries) : entries[0]?.[1];
}

/** The reverse of `readFields`. */
export function fieldTexts(schema, value) {
  const values = resolved(schema, schema).properties ? (value ?? {}) : { [WHOLE]: value };
  const given = fieldsOf(schema).filter(({ name }) => values[name] !== undefined && values[name] !== null);
  return Object.fromEntries(given.map((each) => [each.name, asText(each, values[each.name])]));
}

/** A value of the schema's shape, to be filled in. */
export function template(schema, root = schema, depth = 0) {
  const { type, properties, items, enum: choices, default: fallback } = resolved(schema, root);
  if (fallback !== undefined || choices) return fallback === undefined ? choices[0] : fallback;
  if (depth > MAX_DEPTH) return null;
  if (type === "array") return items ? [template(items, root, depth + 1)] : [];
  const entries = Object.entries(properties ?? {}).map(([name, each]) => [name, template(each, root, depth + 1)]);
  return { string: "", integer: 0, number: 0, boolean: false }[type] ?? Object.fromEntries(entries);
}

function fieldsOf(root) {
  const { properties, required = [] } = resolved(root, root);
  return Object.entries(properties ?? { [WHOLE]: root }).map(([name, given]) => {
    const schema = resolved(given, root);
    const choices = schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" && [true, false]);
    const isRequired = !properties || required.includes(name);
    return { name, root, schema, choices, isRequired, label: schema.title || inWords(name || WHOLE) };
  });
}

/** With its reference followed, and without the `null` that an optional field allows. */
function resolved(schema, root, depth = 0) {
  const { $ref, anyOf, ...own } = schema;
  const forms = anyOf?.filter(({ type }) => type !== "null");
  const referred = $ref
    ?.split("/")
    .slice(1)
    .reduce((part, name) => part?.[name], root);
  const inner = referred ?? (forms?.length === 1 && forms[0]);
  if (Array.isArray(own.type)) own.type = own.type.find((type) => type !== "null");
  return inner && depth < MAX_DEPTH ? { ...resolved(inner, root, depth + 1), title: undefined, ...own } : own;
}

function textOf(each, texts) {
  if (Object.hasOwn(texts, each.name)) return texts[each.name];
  if ((each.schema.default ?? null) !== null) return asText(each, each.schema.default);
  const isNested = ["object", "array"].includes(each.schema.type);
  return isNested && each.isRequired ? pretty(template(each.schema, each.root)) : "";
}

function asText({ schema, choices }, value) {
  return schema.type === "string" && !choices ? String(value) : JSON.stringify(value, null, choices ? 0 : 2);
}

function control({ schema, choices, root }, props) {
  if (choices) {
    const name = (choice) => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : pretty(choice));
    const options = choices.map((choice) => h("option", { value: JSON.stringify(choice) }, name(choice)));
    return h("select", props, h("option", { value: "" }, "Choose…"), options);
  }
  const { type, format, minimum: min, maximum: max } = schema;
  if (type === "integer" || type === "number") {
    return h("input", { type: "number", step: type === "number" ? "any" : 1, min, max, ...props });
  }
  if (type !== "string") return h("textarea.mono", { placeholder: pretty(template(schema, root)), ...props });
  if (INPUT_TYPES[format]) return h("input", { type: INPUT_TYPES[format], ...props });
  return h("textarea", { rows: 1, dir: "auto", placeholder: format, onkeydown: submitOnEnter, ...props });
}
