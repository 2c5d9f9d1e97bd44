// JSON that keeps a 64-bit seed whole, since JavaScript's own numbers round past 2^53, and a job's param or
// result of 1.0 apart from one of 1.

export function parseJson(text) {
  const floats = new WeakMap(); // a list or object -> the text of its members that are written like 1.0

  const asWritten = (holder) => {
    for (const [key, source] of floats.get(holder) ?? []) holder[key] = JSON.rawJSON(source);
    Object.values(holder)
      .filter((member) => isObject(member) || Array.isArray(member))
      .forEach(asWritten);
    return holder;
  };
  return JSON.parse(text, function (key, value, { source } = {}) {
    const isOfJob = ["params", "result"].includes(key) && typeof this.status === "string";
    if (isOfJob && isObject(value)) return asWritten(value);
    if (typeof value !== "number" || !source) return value;
    if (source.endsWith(".0")) floats.set(this, (floats.get(this) ?? new Map()).set(key, source));
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(source) : value;
  });
}

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** {a: {b: 1}} gives [["a.b", 1]]. */
export function flattened(value, path = "") {
  if (!isObject(value) || (path && !Object.keys(value).length)) return [[path, value]];
  return Object.entries(value).flatMap(([name, member]) =>
    flattened(member, path ? `${path}.${name}` : name),
  );
}
