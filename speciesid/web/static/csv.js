// corrections.csv, written for a spreadsheet, and read as one may have saved it.
import { config } from "app/dom.js";

// A leading apostrophe keeps a spreadsheet from running a cell as a formula.
const quoted = (text) => `"${text.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;

export function toCsv(rows) {
  const columns = [...new Set([...config.columns, ...rows.flatMap(Object.keys)])];
  const lines = [columns, ...rows.map((row) => columns.map((name) => row[name] ?? ""))];
  const text = lines.map((cells) => `${cells.map(quoted).join(",")}\r\n`).join("");
  return new Blob([`\ufeff${text}`], { type: "text/csv" });
}

export async function fromCsv(file) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name} is not UTF-8 text. Save it as “CSV UTF-8”.`);
  }
  for (const delimiter of ",;\t") {
    const lines = cellsOf(text, delimiter);
    const headings = lines.map((cells) => cells.map((x) => x.toLowerCase().replace(/\W+/g, "_")));
    const start = headings.findIndex((each) => each.includes("verdict") && each.includes("id"));
    if (start < 0) continue;
    const rows = lines.slice(start + 1).filter((cells) => cells.some(Boolean));
    return rows.map((cells) =>
      Object.fromEntries(headings[start].map((x, n) => [x, cells[n] ?? ""])),
    );
  }
  throw new Error(`${file.name} is not a corrections file: it has no columns verdict and id.`);
}

function cellsOf(text, delimiter) {
  const cell = new RegExp(
    ` *(?:"((?:[^"]|"")*)"|([^${delimiter}\r\n]*))(${delimiter}|\r\n?|\n|$)`,
    "gy",
  );
  const lines = [[]];
  for (const [, inQuotes, bare, end] of text.matchAll(cell)) {
    lines
      .at(-1)
      .push((inQuotes?.replaceAll('""', '"') ?? bare).trim().replace(/^'(?=\s*[=+\-@])/, ""));
    if (end !== delimiter) lines.push([]);
  }
  return lines;
}
