/** Puts in what JSON leaves out, such as an empty list. Fields and enum values from a newer leash pass through. */

import type { Results } from "./results.js";
import { shapes } from "./shapes.js";

export type Json = Record<string, unknown>;

/** Each field that has a default, or holds a result or a list of them: its name, its default and that result's name. */
const SHAPES: Partial<Record<string, readonly (readonly [string, unknown, string?])[]>> = shapes;

export function decode<K extends keyof Results>(kind: K, data: unknown): Results[K] {
  return fill(kind, data as Json) as unknown as Results[K];
}

function fill(kind: string, data: Json): Json {
  for (const [name, usual, inner] of SHAPES[kind] ?? []) {
    const value = (data[name] ??= Array.isArray(usual) ? [] : typeof usual === "object" ? {} : usual);
    if (inner !== undefined) for (const item of Array.isArray(value) ? value : [value]) fill(inner, item as Json);
  }
  return data;
}
