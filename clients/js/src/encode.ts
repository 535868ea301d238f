import { Encoder } from "@msgpack/msgpack";

const encoder = new Encoder({ ignoreUndefined: true });
const FLOAT_LISTS = new Set(["points", "vertices", "heights"]);

/**
 * MessagePack would send any typed array as its raw bytes, and the server would read those of a Uint16Array of
 * indices or a Float64Array of vertices as other numbers. This gives each the form that its key takes.
 */
function listFor(key: string, list: Iterable<number>): unknown {
  if (key === "triangles" && list instanceof Uint32Array) return list;
  if (key === "triangles" && (list instanceof Uint16Array || list instanceof Uint8Array)) return Uint32Array.from(list);
  const isBin = FLOAT_LISTS.has(key) ? list instanceof Float32Array : list instanceof Uint8Array;
  return isBin ? list : Array.from(list);
}

function prepare(value: unknown, key: string, isData: boolean): unknown {
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  if (ArrayBuffer.isView(value)) return value instanceof DataView ? value : listFor(key, value as Float64Array);
  if (Array.isArray(value)) return value.map((item) => prepare(item, "", isData));
  // In a body's `data`, keys mean what the user likes. In `shapes`, they are names.
  const entries = Object.entries(value).map(([name, item]) => [
    name,
    prepare(item, isData ? "" : name, isData || (name === "data" && key !== "shapes")),
  ]);
  return Object.fromEntries(entries);
}

/** A copy that the program's later changes to its own objects and arrays don't reach. */
export function copyParams<T>(params: T): T {
  return structuredClone(prepare(params, "", false)) as T;
}

export function encodeMessage(message: unknown): Uint8Array {
  return encoder.encode(prepare(message, "", false));
}
