// The taxa that a person may name. A taxon is { label, name, common_name, rank }.
import { config } from "app/dom.js";

const NO_NAME = new RegExp(`^(?:${config.no_name})$`);
const LATIN = new RegExp(`^(?:${config.latin})(?: [a-z]+)?$`);
const MOST = 8;
const ALIKE = 0.7;

// Equal for spellings such as Möwe and Moewe, Groß and Gross, or gray and grey.
export const folded = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}|['’]/gu, "")
    .toLowerCase()
    .replace(/([aou])e/g, "$1")
    .replaceAll("ø", "o")
    .replaceAll("æ", "a")
    .replaceAll("ß", "ss")
    .replaceAll("gray", "grey")
    .replace(/[\s_-]+/g, " ")
    .trim();
export const shown = (taxon) => taxon.common_name || taxon.name;
export const isNoName = (text) => NO_NAME.test(text.trim().toLowerCase());
export const plain = (name, rank = "unranked") => ({ label: name, name, common_name: "", rank });

export class Names {
  #taxa = [];
  #byLabel = new Map();
  #byName = new Map();
  #spellings = null;

  constructor(rows = []) {
    for (const [label, name, common_name, rank, others, own, kind] of rows) {
      this.add({ label, name, common_name, rank, others, own, kind });
    }
    for (const kind of ["empty", "person", "vehicle"]) {
      if (!this.ofKind(kind)) this.add({ ...plain(kind, "none"), kind });
    }
  }

  add(taxon) {
    this.#taxa.push(taxon);
    if (taxon.label && !this.#byLabel.has(taxon.label)) this.#byLabel.set(taxon.label, taxon);
    if (!this.#byName.has(taxon.name)) this.#byName.set(taxon.name, taxon);
    this.#spellings?.set(taxon, spellingsOf(taxon));
    return taxon;
  }

  labelled = (label) => this.#byLabel.get(label);
  named = (name) => this.#byName.get(name);
  ofKind = (kind) => this.#taxa.find((taxon) => taxon.kind === kind);

  // Folding every name takes a moment, so that waits for the first search.
  #index() {
    this.#spellings ??= new Map(this.#taxa.map((taxon) => [taxon, spellingsOf(taxon)]));
    return this.#spellings;
  }

  // The taxon that a whole name means. Its own names count before former ones.
  exact(text) {
    const key = folded(text).replace(/ spp?\.?$/, "");
    const found = [...this.#index()].filter(([, spellings]) => spellings.includes(key));
    const own = found.find(([, spellings]) => spellings.indexOf(key) < 3);
    return (own ?? (found.length === 1 ? found[0] : []))[0];
  }

  // Each typed word starts a word of a name, or failing that lies within one.
  search(text, likely) {
    const key = folded(text);
    const words = key.split(" ");
    const scored = [];
    let hasStarts = false;
    for (const [taxon, spellings] of this.#index()) {
      const fits = spellings.filter((each) => words.every((word) => each.includes(word)));
      if (!fits.length) continue;
      const starts = fits.some((each) => words.every((word) => ` ${each}`.includes(` ${word}`)));
      hasStarts ||= starts && words.length > 1;
      const flaws = [!starts, !fits.includes(key), !likely.includes(taxon), !taxon.own];
      const score = flaws.reduce((sum, flaw) => 2 * sum + flaw, 0);
      scored.push([1000 * score + Math.min(...fits.map((each) => each.length)), taxon, starts]);
    }
    if (!scored.length) return this.#similar(key);
    return scored
      .filter(([, , starts]) => starts || !hasStarts)
      .sort((a, b) => a[0] - b[0])
      .slice(0, MOST)
      .map(([, taxon]) => taxon);
  }

  // For a slip, or a name with another genus or one word more: those with most letter pairs in common.
  #similar(key) {
    const pairs = (text) => Array.from({ length: text.length - 1 }, (_, n) => text.slice(n, n + 2));
    const own = new Set(pairs(key));
    const likeness = (each) =>
      (2 * new Set(pairs(each).filter((x) => own.has(x))).size) / (key.length + each.length - 2);
    const scored = [...this.#index()].map(([taxon, each]) => [
      Math.max(...each.filter(Boolean).map(likeness)),
      taxon,
    ]);
    const close = scored.filter(([score]) => score >= ALIKE).sort((a, b) => b[0] - a[0]);
    return close.slice(0, MOST / 2).map(([, taxon]) => taxon);
  }
}

function spellingsOf({ name, common_name, label, others }) {
  return [name, common_name, label, ...(others ? others.split("|") : [])].map(folded);
}

// What a name that nobody knows could be, the likelier first.
export function newTaxa(text) {
  const scientific = text[0].toUpperCase() + text.slice(1).toLowerCase();
  const words = scientific.split(" ").length;
  if (!/^[A-Z][a-z]+( [a-z]{3,}){1,2}$/.test(scientific)) return [plain(text)];
  const both = [plain(text), plain(scientific, words === 2 ? "species" : "subspecies")];
  return LATIN.test(scientific) ? both.reverse() : both;
}
