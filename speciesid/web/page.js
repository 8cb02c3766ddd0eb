"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const PAGE = 120;
const DISCARDED = "";
const number = (n) => n.toLocaleString("en");
// Rounded down, so that it never claims certainty.
const percent = (share) => `${Math.min(99, Math.floor(share * 100))}%`;
const folded = (text) => text.normalize("NFC").toLowerCase().replace(/\s+/g, " ").trim();

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children); // Strings become text nodes.
  return node;
}

const classes = data.classes.map(([label, name, common, rank, aliases]) => ({ label, name, common, rank, aliases }));
const byLabel = new Map(classes.map((each) => [each.label, each]));
const shown = (each) => each.common || each.name;
const listed = (each) => [...new Set([each.common, each.name].filter(Boolean))].join(" · ");
const byTyped = new Map(classes.flatMap((each) => each.aliases.map((alias) => [folded(alias), each])));
for (const spell of [(c) => c.common, (c) => c.name, (c) => c.label, listed]) {
  for (const each of classes.toReversed()) if (spell(each)) byTyped.set(folded(spell(each)), each);
}

// The title and place of each group that has no name. Those with one come second.
const NAMELESS = { unknown: ["Unknown", 0], empty: ["Empty", 2], person: ["People", 3], vehicle: ["Vehicles", 4], error: ["Unreadable", 5] };

// Photos by answer, and both in order of doubt.
const groups = new Map();
for (const item of data.items) {
  item.sure = item.confidence ?? item.candidates[0]?.[1] ?? 1;
  [item.id] = item.ids;
  const [nameless, place] = NAMELESS[item.status] ?? NAMELESS.unknown;
  const key = item.answer ?? place;
  const title = item.common || item.answer || nameless;
  const subtitle = item.common ? item.answer : ["genus", "family"].includes(item.rank) ? item.rank : "";
  if (!groups.has(key)) groups.set(key, { title, subtitle, place: item.answer === null ? key : 1, items: [] });
  item.section = groups.get(key);
  item.section.items.push(item);
  item.text = folded(`${title} ${subtitle} ${item.name}`);
  item.own = item.candidates.map(([n]) => classes[n]).find((each) => each.name === item.answer)?.label;
}
for (const group of groups.values()) group.items.sort((a, b) => a.sure - b.sure);
const sections = [...groups.values()].sort((a, b) => a.place - b.place || a.items[0].sure - b.items[0].sure);

// A verdict is a label, or DISCARDED. Each has its own key, so two tabs cannot undo each other.
const verdicts = new Map();
const prefix = `speciesid:${data.store}:`;
const earlier = [];
let canStore = true;

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    byId("notice").textContent = "This browser cannot save your work. Download it before you leave.";
    canStore = false;
    window.onbeforeunload = () => true;
  }
}

function loadVerdicts() {
  withStorage((storage) => {
    verdicts.clear();
    for (const key of Object.keys(storage)) {
      if (key.startsWith(prefix)) verdicts.set(key.slice(prefix.length), storage.getItem(key));
    }
  });
}

// Version 0.3.0 stored a verdict under an id that a photo's name and metadata changed.
function adoptEarlierVerdicts() {
  for (const item of data.items) {
    const [, id] = item.ids;
    if (!verdicts.has(id) || ["person", "vehicle"].includes(item.status)) continue;
    if (!verdicts.has(item.id)) store(item, verdicts.get(id));
    store({ id }, undefined);
  }
}

function store(item, verdict) {
  if (verdict === undefined) verdicts.delete(item.id);
  else verdicts.set(item.id, verdict);
  withStorage((s) => (verdict === undefined ? s.removeItem(prefix + item.id) : s.setItem(prefix + item.id, verdict)));
}

function stateOf(item) {
  const verdict = verdicts.get(item.id);
  if (verdict === undefined) return "open";
  if (verdict === DISCARDED) return "discarded";
  return byLabel.get(verdict)?.name === item.answer ? "confirmed" : "corrected";
}

function verdictText(item) {
  const verdict = verdicts.get(item.id);
  const name = byLabel.has(verdict) ? shown(byLabel.get(verdict)) : verdict;
  return { open: "", confirmed: "✓ Confirmed", discarded: "Discarded", corrected: `→ ${name}` }[stateOf(item)];
}

let only = null;
let visible = [];
let cursor = 0;
let pageStart = -1;
let cards = [];

function filter() {
  const text = folded(byId("search").value);
  const state = byId("state").value;
  const limit = byId("limit").value / 100;
  byId("limit-text").textContent = `${byId("limit").value}%`;
  const wanted = (item) => item.sure <= limit && item.text.includes(text) && (state === "all" || stateOf(item) === state);
  const found = sections.map((section) => [section, section.items.filter(wanted)]);
  const everything = found.flatMap(([, items]) => items);
  const row = (section, title, count) => {
    const button = element("button", "row", element("span", "name", title), element("span", "quiet", number(count)));
    button.setAttribute("aria-pressed", section === only);
    button.onclick = () => ((only = section), filter());
    return button;
  };
  const rows = found.filter(([section, items]) => items.length || section === only);
  byId("groups").replaceChildren(
    row(null, "Everything", everything.length),
    ...rows.map(([section, items]) => row(section, section.title, items.length)),
  );
  visible = only ? everything.filter((item) => item.section === only) : everything;
  pageStart = -1;
  select(0);
}

// Only one page of cards exists at a time, however many photos there are.
function drawPage() {
  const nodes = [];
  cards = visible.slice(pageStart, pageStart + PAGE).map((item, offset, page) => {
    if (item.section !== page[offset - 1]?.section) {
      nodes.push(element("h2", "", item.section.title, element("span", "quiet", item.section.subtitle)));
    }
    const image = Object.assign(element("img", ""), { loading: "lazy", alt: "" });
    if (item.thumbnail) image.src = `thumbnails/${item.thumbnail}`;
    const share = item.confidence === null ? "" : percent(item.confidence);
    const caption = element("div", "row", element("span", "name quiet", item.name.split(/[\\/]/).pop()), element("span", "", share));
    const card = element("div", "card", image, element("span", "badge"), caption);
    card.onclick = () => select(pageStart + offset);
    nodes.push(card);
    return card;
  });
  byId("grid").replaceChildren(...(nodes.length ? nodes : [element("h2", "", "No photo matches these filters.")]));
  byId("grid").scrollTop = 0;
  const range = `${number(pageStart + 1)}–${number(pageStart + cards.length)} of ${number(visible.length)}`;
  byId("page").textContent = cards.length ? range : "";
  byId("previous").disabled = pageStart === 0;
  byId("next").disabled = pageStart + PAGE >= visible.length;
}

function select(position) {
  if (canStore) byId("notice").textContent = "";
  cursor = Math.max(0, Math.min(position, visible.length - 1));
  if (pageStart !== cursor - (cursor % PAGE)) {
    pageStart = cursor - (cursor % PAGE);
    drawPage();
  }
  cards.forEach((card, offset) => {
    const item = visible[pageStart + offset];
    card.className = `card ${stateOf(item)}${pageStart + offset === cursor ? " selected" : ""}`;
    card.querySelector(".badge").textContent = verdictText(item);
  });
  cards[cursor - pageStart]?.scrollIntoView({ block: "nearest" });
  const reviewed = data.items.filter((item) => verdicts.has(item.id)).length;
  byId("progress").textContent = `${number(reviewed)} of ${number(data.items.length)} reviewed`;
  byId("details").hidden = !visible.length;
  if (visible.length) drawDetails(visible[cursor]);
}

function drawDetails(item) {
  byId("preview").hidden = !item.thumbnail;
  if (item.thumbnail) byId("preview").src = `thumbnails/${item.thumbnail}`;
  if (byId("full").open) showFull();
  byId("answer").textContent = item.section.title + (item.confidence === null ? "" : `, ${percent(item.confidence)}`);
  byId("facts").textContent = [item.section.subtitle, item.name, item.time?.replace("T", " ")].filter(Boolean).join(" · ");
  byId("remarks").textContent = item.remarks;
  byId("verdict").textContent = verdictText(item);
  byId("confirm").disabled = item.own === undefined;
  byId("candidates").replaceChildren(
    ...item.candidates.map(([n, share], place) => {
      const parts = [element("kbd", "", `${place + 1}`), element("span", "name", shown(classes[n])), percent(share)];
      const button = Object.assign(element("button", "row", ...parts), { title: classes[n].name });
      button.style.setProperty("--share", `${share * 100}%`);
      button.onclick = () => decide(classes[n].label);
      return button;
    }),
  );
}

function decide(verdict) {
  const item = visible[cursor];
  if (!item) return;
  earlier.push([item, verdicts.get(item.id)]);
  store(item, verdict);
  select(cursor + (verdict === undefined ? 0 : 1));
}

function confirmAnswer() {
  if (visible[cursor]?.own !== undefined) decide(visible[cursor].own);
  else byId("notice").textContent = "There is no class to confirm. Pick a candidate, or type a name.";
}

function undo() {
  if (!earlier.length) return;
  const [item, verdict] = earlier.pop();
  store(item, verdict);
  select(visible.includes(item) ? visible.indexOf(item) : cursor);
}

function moveRow(step) {
  const from = cards[cursor - pageStart];
  if (!from) return;
  const ahead = cards.filter((card) => (card.offsetTop - from.offsetTop) * step > 0);
  const distance = (card) => 1e4 * Math.abs(card.offsetTop - from.offsetTop) + Math.abs(card.offsetLeft - from.offsetLeft);
  const [nearest] = ahead.sort((a, b) => distance(a) - distance(b));
  select(pageStart + (nearest ? cards.indexOf(nearest) : step > 0 ? PAGE : -1));
}

function showFull() {
  const item = visible[cursor];
  if (!item?.thumbnail) return;
  const image = byId("full").firstChild;
  // Browsers cannot show RAW, and most cannot show HEIC.
  image.onerror = () => ((image.onerror = null), (image.src = `thumbnails/${item.thumbnail}`));
  image.src = item.url;
  if (!byId("full").open) byId("full").showModal();
}

function download() {
  const quoted = (text) => `"${text.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const row = (item) => {
    const label = verdicts.get(item.id);
    const { name = label, common, rank = "" } = byLabel.get(label) ?? {};
    return [item.cell, label, item.group, stateOf(item), name, common ?? "", rank, item.id].map(quoted).join(",");
  };
  const rows = data.items.filter((item) => verdicts.has(item.id) && !item.error).map(row);
  if (!rows.length) return void (byId("notice").textContent = "Confirm or correct a photo first.");
  const text = `\ufeff${["path,label,group,verdict,name,common_name,rank,id", ...rows].join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(element("a", ""), { href, download: "corrections.csv" }).click();
}

const KEYS = new Map(
  Object.entries({
    enter: confirmAnswer,
    x: () => decide(DISCARDED),
    u: undo,
    c: () => byId("typed").focus(),
    delete: () => decide(undefined),
    backspace: () => decide(undefined),
    " ": () => (byId("full").open ? byId("full").close() : showFull()),
    arrowright: () => select(cursor + 1),
    arrowleft: () => select(cursor - 1),
    arrowdown: () => moveRow(1),
    arrowup: () => moveRow(-1),
  }),
);

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (key === "escape" || (key === "enter" && event.target.id !== "typed")) event.target.blur();
    return;
  }
  if (event.target.matches("button") && (key === "enter" || key === " ")) return;
  const candidate = /^[1-9]$/.test(key) && visible[cursor]?.candidates[key - 1];
  const action = candidate ? () => decide(classes[candidate[0]].label) : KEYS.get(key);
  if (!action) return;
  event.preventDefault();
  action();
};
// After a click, the keys belong to the photos again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
byId("state").onchange = byId("limit").onpointerup = (event) => event.target.blur();
byId("search").oninput = byId("state").oninput = byId("limit").oninput = filter;
byId("other").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("typed").value.trim();
  byId("typed").value = "";
  byId("typed").blur();
  if (!text) return;
  const known = byTyped.get(folded(text));
  decide(known ? known.label : text);
  if (known) return;
  const like = classes.find((each) => folded(listed(each)).includes(folded(text)));
  byTyped.set(folded(text), like ? undefined : { label: text });
  byId("notice").textContent ||= `“${text}” is a new class${like ? `, apart from ${shown(like)}` : ""}. U undoes it.`;
};
byId("confirm").onclick = confirmAnswer;
byId("discard").onclick = () => decide(DISCARDED);
byId("undo").onclick = undo;
byId("download").onclick = download;
byId("previous").onclick = () => select(pageStart - PAGE);
byId("next").onclick = () => select(pageStart + PAGE);
byId("preview").onclick = showFull;
byId("full").onclick = () => byId("full").close();
window.onstorage = () => (loadVerdicts(), select(cursor));

document.title = byId("title").textContent = `Review of ${data.title}`;
byId("maker").textContent = `By ${data.maker}`;
byId("classes").append(...[...new Set(classes.map(listed))].map((name) => new Option(name)));
loadVerdicts();
adoptEarlierVerdicts();
filter();
