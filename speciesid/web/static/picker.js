// The box in which a person types a name, with its suggestions.
import { taxonText } from "app/details.js";
import { byId, element, notify } from "app/dom.js";
import { folded, isNoName, newTaxa } from "app/names.js";

const [input, list] = [byId("typed"), byId("suggestions")];
let options = [];
let chosen = -1;
let hasMoved = false;
let host;

// The host gives its `names()` and the `likely()` taxa, and hears of `onPick` and `onChange`.
export function usePicker(given) {
  host = given;
}

export const typedText = () => input.value.trim().replace(/\s+/g, " ");

export function resetPicker() {
  if (!input.value) return;
  input.value = "";
  suggest();
}

// A part of a name is taken only if it fits one of the model's classes and nothing else.
function suggest() {
  const [text, names] = [typedText(), host.names()];
  const exact = text && names.exact(text);
  const isUsable = text && (exact || !isNoName(text));
  const found = isUsable ? names.search(text, host.likely()).filter((each) => each !== exact) : [];
  const fresh = isUsable && !exact ? newTaxa(text).map((taxon) => ({ ...taxon, isNew: true })) : [];
  options = [...(exact ? [exact] : []), ...found, ...fresh];
  const isClear = exact || !found.length || (found.length === 1 && isPartOf(found[0], text));
  hasMoved = false;
  chosen = isUsable && isClear ? 0 : -1;
  draw();
  host.onChange();
}

function isPartOf({ own, name, common_name }, text) {
  return own && text.length > 4 && folded(`${name}|${common_name}`).includes(folded(text));
}

function draw() {
  const option = (taxon, n) => {
    const kind =
      taxon.rank === "unranked" ? "a new label" : `a new ${taxon.rank}, by its scientific name`;
    const text = taxon.isNew ? [`“${taxon.name}”`, element("i", {}, kind)] : taxonText(taxon);
    const properties = {
      id: `name-${n}`,
      className: "name",
      role: "option",
      ariaSelected: n === chosen,
    };
    return element("li", { ...properties, onclick: () => pick(taxon) }, ...text);
  };
  list.replaceChildren(...options.map(option));
  list.hidden = !options.length;
  input.ariaExpanded = options.length > 0;
  input.setAttribute("aria-activedescendant", chosen < 0 ? "" : `name-${chosen}`);
  list.children[chosen]?.scrollIntoView({ block: "nearest" });
}

function pick({ isNew, ...taxon }) {
  input.blur();
  if (isNew) notify(`“${taxon.name}” is a new name. Undo takes it back.`);
  host.onPick(isNew ? host.names().add(taxon) : taxon);
}

export function submitTyped() {
  if (chosen >= 0) return pick(options[chosen]);
  input.focus();
  notify(
    options.length
      ? "Choose one of these names."
      : "That is not a name. If you cannot tell, discard the photo.",
  );
}

input.oninput = suggest;
input.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (step && options.length) {
    event.preventDefault();
    // The first ↓ is on the first name, whether or not that was marked already.
    if (!hasMoved && step > 0) chosen = -1;
    hasMoved = true;
    chosen = (Math.max(chosen, step > 0 ? -1 : 0) + step + options.length) % options.length;
    draw();
  } else if (event.key === "Enter" && typedText()) submitTyped();
  else if (event.key === "Escape") resetPicker();
};
