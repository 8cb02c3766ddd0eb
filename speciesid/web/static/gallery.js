// The items of a view: filtered, grouped and paged, with a current one and a selection.
// A view has `items`, `isGrouped`, `stateOf`, `verdictText`, `thumbnail` and `draw`.
import { byId, counted, element, hasFlag, number, remember, setFlag, span } from "app/dom.js";
import { folded } from "app/names.js";

// Only one page of cards exists at a time, however many photos there are.
const PAGE = 120;
const FILTERS = ["search", "state", "limit"];
const cards = new WeakMap();

export const selection = new Set();
let view;
let visible = [];
let groups = [];
let drawn = [];
let cursor = 0;
let only = null;

export const current = () => visible[cursor];
// What a verdict is about.
export const targets = () => (selection.size ? [...selection] : visible.slice(cursor, cursor + 1));

export function show(next) {
  view = next;
  const place = (view.key && remember(view.key)) || {};
  for (const [n, id] of FILTERS.entries())
    byId(id).value = place.filters?.[n] ?? ["", "all", 100][n];
  only = place.only ?? null;
  setFlag("full", place.full);
  selection.clear();
  cursor = 0;
  refresh(view.items.find((item) => place.id && item.ids?.[0] === place.id));
}

// After items or verdicts have changed. It stays on `wanted`, or else at the same position.
export function refresh(wanted = current()) {
  const [text, state, limit] = FILTERS.map((id) => byId(id).value);
  const key = folded(text);
  byId("limit-text").textContent = `${limit}%`;
  const fits = (item) =>
    item.sure * 100 <= limit &&
    (item.text.includes(key) || folded(view.verdictText(item)).includes(key)) &&
    (state === "all" || view.stateOf(item) === state);
  const found = view.items.filter(fits);
  const byGroup = Map.groupBy(found, (item) => item.group);
  if (only && !view.items.some((item) => item.group === only)) only = null;
  groups = [...byGroup.keys()];
  drawGroups(byGroup, found.length);
  visible = only ? (byGroup.get(only) ?? []) : found;
  const left = selection.size ? new Set(visible) : selection;
  for (const item of selection) if (!left.has(item)) selection.delete(item);
  setFlag("empty", !view.items.length);
  moveTo(visible.includes(wanted) ? visible.indexOf(wanted) : cursor);
}

// Runs `change`, and goes on to the first photo after those that it was about.
export function advancing(change) {
  const next = visible[visible.findLastIndex((item) => selection.has(item)) + 1];
  const wanted = selection.size ? next : visible[cursor + 1];
  change();
  selection.clear();
  refresh(wanted ?? current());
}

export function moveTo(position) {
  cursor = Math.max(0, Math.min(position, visible.length - 1));
  if (!visible.length) setFlag("full", false);
  const start = cursor - (cursor % PAGE);
  drawPage(visible.slice(start, start + PAGE));
  const isFull = hasFlag("full");
  const [from, to] = isFull ? [cursor, cursor + 1] : [start, start + drawn.length];
  const range = isFull ? number(to) : `${number(from + 1)}–${number(to)}`;
  byId("page").textContent = visible.length ? `${range} of ${number(visible.length)}` : "";
  byId("previous").disabled = from === 0;
  byId("next").disabled = to >= visible.length;
  byId("select-all").disabled = !visible.length;
  byId("select-all").textContent = selection.size
    ? `✕ ${number(selection.size)} selected`
    : `Select all ${number(visible.length)}`;
  cards.get(current())?.scrollIntoView({ block: "nearest" });
  const filters = FILTERS.map((id) => byId(id).value);
  if (view.key) remember(view.key, { filters, only, full: isFull, id: current()?.ids[0] });
  view.draw(current());
}

export function move(step, selecting) {
  const ends = [cursor, Math.max(0, Math.min(cursor + step, visible.length - 1))].sort(
    (a, b) => a - b,
  );
  for (const item of selecting ? visible.slice(ends[0], ends[1] + 1) : []) selection.add(item);
  moveTo(cursor + step);
}

export function moveRow(step, selecting) {
  const from = cards.get(current());
  if (!from || hasFlag("full")) return move(step);
  const away = (card) =>
    1e4 * Math.abs(card.offsetTop - from.offsetTop) + Math.abs(card.offsetLeft - from.offsetLeft);
  const ahead = drawn.filter((item) => (cards.get(item).offsetTop - from.offsetTop) * step > 0);
  const [nearest] = ahead.sort((a, b) => away(cards.get(a)) - away(cards.get(b)));
  const beyond = step > 0 ? drawn.length : -1;
  move((nearest ? drawn.indexOf(nearest) : beyond) - drawn.indexOf(current()), selecting);
}

export function toggle(items) {
  const adds = items.some((item) => !selection.has(item));
  for (const item of items) selection[adds ? "add" : "delete"](item);
  moveTo(cursor);
}

export const toggleAll = () => toggle(selection.size ? [...selection] : visible);

export function open(isFull) {
  setFlag("full", isFull);
  if (isFull) selection.clear();
  moveTo(cursor);
}

export const nextGroup = (step) =>
  choose([null, ...groups].at((groups.indexOf(only) + 1 + step) % (groups.length + 1)));

function choose(group) {
  only = group;
  cursor = 0;
  setFlag("side", false);
  refresh(null);
}

function drawGroups(byGroup, total) {
  const rows = [
    [null, "Everything", total],
    ...[...byGroup].map(([key, items]) => [key, items[0].title, items.length]),
  ];
  // The buttons are reused, so that one keeps the keyboard's focus.
  const list = byId("groups");
  while (list.children.length > rows.length) list.lastChild.remove();
  for (const [n, [key, title, count]] of rows.entries()) {
    const button =
      list.children[n] ??
      list.appendChild(element("button", { className: "row" }, span("name"), span("quiet")));
    button.onclick = () => choose(key);
    button.ariaPressed = key === only;
    for (const [m, text] of [title, number(count)].entries()) {
      if (button.children[m].textContent !== text) button.children[m].textContent = text;
    }
  }
}

function drawPage(page) {
  if (!page.length || page.length !== drawn.length || page.some((item, n) => item !== drawn[n])) {
    const nodes = page.flatMap((item, n) => [
      ...(view.isGrouped && item.section !== page[n - 1]?.section ? [heading(item)] : []),
      cards.get(item) ?? cards.set(item, card(item)).get(item),
    ]);
    const none = view.items.length ? "No photo matches these filters." : view.whenEmpty;
    byId("grid").replaceChildren(...(nodes.length ? nodes : [element("h2", {}, none)]));
    drawn = page;
  }
  for (const [n, item] of page.entries()) {
    const className = `card ${view.stateOf(item)}${item === current() ? " current" : ""}`;
    Object.assign(cards.get(item), {
      id: `card-${n}`,
      className,
      ariaSelected: selection.has(item),
    });
    const [badge, text] = [cards.get(item).querySelector(".badge"), view.verdictText(item)];
    if (badge.textContent !== text) badge.textContent = text;
  }
  byId("grid").setAttribute("aria-activedescendant", cards.get(current())?.id ?? "");
}

function heading({ title, subtitle, section }) {
  if (section === "few") return element("h2", {}, "Names with few photos");
  const members = () => visible.filter((item) => item.section === section);
  const button = element(
    "button",
    { tabIndex: -1, onclick: () => toggle(members()) },
    `Select ${counted(members().length, "photo")}`,
  );
  return element("h2", {}, span("name title", title), span("name quiet", subtitle), button);
}

function card(item) {
  const image = element("img", { loading: "lazy", alt: "", draggable: false });
  Promise.resolve(view.thumbnail(item)).then((src) => src && Object.assign(image, { src }));
  const caption = element(
    "div",
    { className: "row" },
    view.isGrouped && item.section !== "few"
      ? span("name quiet", item.file)
      : span("name", item.title),
    span("", item.share),
  );
  const tick = span("tick for-review");
  const node = element(
    "div",
    { role: "option", title: item.path },
    image,
    span("badge name"),
    tick,
    caption,
  );
  node.onclick = (event) => {
    const selects = view.isGrouped && (event.target === tick || event.ctrlKey || event.metaKey);
    const isSecond = selects && event.target !== tick && !selection.size && item !== current();
    if (isSecond) selection.add(current());
    move(visible.indexOf(item) - cursor, view.isGrouped && event.shiftKey);
    if (selects) toggle([item]);
    // A plain click is about this photo alone, but by touch it adds to a selection.
    else if (selection.size && !event.shiftKey)
      toggle(event.pointerType === "touch" ? [item] : [...selection]);
  };
  node.ondblclick = (event) => event.target === tick || open(true);
  return node;
}

const turnPage = (step) =>
  hasFlag("full") ? move(step) : moveTo(cursor - (cursor % PAGE) + step * PAGE);
for (const id of FILTERS) {
  byId(id).oninput = () => {
    cursor = 0;
    refresh(null);
  };
}
byId("select-all").onclick = toggleAll;
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
byId("open").onclick = () => open(true);
byId("back").onclick = () => open(false);
