// A verdict is a row of corrections.csv: what a person says that a photo shows.
// Whether that confirms or corrects depends on the answer, so a new run of predict cannot outdate it.
import { isNoName, shown } from "app/names.js";

export const DISCARD = { verdict: "discarded" };
export const CLEAR = { verdict: "open" };

export function naming({ label, name, common_name, rank }) {
  return { verdict: "corrected", label, name, common_name: common_name ?? "", rank };
}

export function stateOf(item, row) {
  if (!row || row.verdict === "open" || row.verdict === "discarded") return row?.verdict ?? "open";
  const agrees = row.name === item.answer?.name && item.verdict !== "corrected";
  return agrees ? "confirmed" : "corrected";
}

// The one that a result file already holds.
export function verdictInRecord(item) {
  if (item.verdict) return item.verdict === "discarded" ? DISCARD : naming(item.answer);
}

// A stored or loaded row, with its name as this page spells it. A new one joins the suggestions.
export function understood(row, names) {
  // A spreadsheet may have rewritten the time. It then counts as unknown.
  const reviewed_at = /^\d{4}-\d\d-\d\dT/.test(row.reviewed_at) ? row.reviewed_at : "";
  const { id, label = "", common_name = "", rank } = row;
  const name = row.name || label;
  const verdict = row.verdict.toLowerCase();
  if (verdict === "open") return { ...CLEAR, id, reviewed_at };
  const own = names.labelled(label)?.name === name ? names.labelled(label) : names.named(name);
  if (verdict === "discarded" || (!own && isNoName(name))) return { ...DISCARD, id, reviewed_at };
  const typed = { label: label || (rank ? "" : name), name, common_name, rank: rank || "unranked" };
  const taxon = own ?? names.labelled(name) ?? names.exact(name) ?? names.add(typed);
  return { ...naming(taxon), id, reviewed_at };
}

export function verdictText(item, row) {
  const texts = { open: "", confirmed: "✓ Confirmed", discarded: "Discarded" };
  return texts[stateOf(item, row)] ?? `→ ${shown(row)}`;
}
