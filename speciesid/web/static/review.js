// The view in which a person confirms, corrects or discards answers.
import { call, get, offerDownloads, telling } from "app/api.js";
import { fromCsv, toCsv } from "app/csv.js";
import { drawDetails } from "app/details.js";
import {
  byId,
  config,
  counted,
  hasFlag,
  notify,
  number,
  once,
  saveAs,
  showProgress,
} from "app/dom.js";
import * as gallery from "app/gallery.js";
import { toItem } from "app/item.js";
import { Ledger } from "app/ledger.js";
import { Names } from "app/names.js";
import { resetPicker, submitTyped, typedText, usePicker } from "app/picker.js";
import { drawStage } from "app/stage.js";
import { inBrowser, onServer } from "app/storage.js";
import { CLEAR, DISCARD, naming, verdictText } from "app/verdict.js";

const FEW = 4;

export const ledger = new Ledger(
  config.served ? onServer : inBrowser(config.review.store, config.review.items),
);
let data;
let byPhoto;
let last;

export const review = {
  items: [],
  isGrouped: true,
  whenEmpty:
    "Nothing to review yet. Identify some photos and keep them, or start speciesid serve with a result file.",
  stateOf: ledger.stateOf,
  verdictText: (item) => verdictText(item, ledger.of(item)),
  thumbnail: (item) => !item.error && item.thumbnail,
  draw,
  pick: (taxon) => judge(() => naming(taxon)),
  keys: {
    enter: confirm,
    x: () => judge(() => DISCARD),
    u: undo,
    c: () => byId("typed").focus(),
    delete: clear,
    backspace: clear,
    a: gallery.toggleAll,
    s: () => gallery.current() && gallery.toggle([gallery.current()]),
  },

  // Gives the language of its names.
  async load(language) {
    data = config.review ?? (await get(`review${language ? `?language=${language}` : ""}`));
    const names = new Names(data.names);
    review.key = `place:${data.store}`;
    review.items = inOrderOfDoubt(data.items.map((record) => toItem(record, names)));
    byPhoto = Map.groupBy(review.items, (item) => `${item.frame_seconds} ${item.path}`);
    ledger.use(review.items, names);
    await review.reread();
    byId("title").textContent = data.title;
    const saved = data.saved_in
      ? `Saved in ${data.saved_in}.`
      : "Verdicts stay in this browser until you download them.";
    byId("maker").textContent = data.maker && `${saved} By ${data.maker}.`;
    return data.language;
  },

  reread: () => ledger.refresh(data.verdicts),

  offerDownloads() {
    const corrections = { name: "corrections", description: "Your verdicts alone.", run: download };
    offerDownloads(
      async ({ name }) => {
        await ledger.saved();
        return call(
          `results?${new URLSearchParams({ format: name, language: byId("language").value })}`,
        );
      },
      [corrections],
    );
  },
};

// Photos by answer, and both with the least sure first. Names with few photos share a heading.
function inOrderOfDoubt(items) {
  const sorted = items.toSorted((a, b) => a.sure - b.sure);
  const groups = [...Map.groupBy(sorted, (item) => item.group).values()];
  for (const item of groups.filter((group) => group[0].name && group.length < FEW).flat()) {
    Object.assign(item, { section: "few", place: item.place + 0.5 });
  }
  return groups.sort(([a], [b]) => a.place - b.place).flat();
}

function draw(item) {
  const readable = review.items.filter((each) => !each.error);
  const done = readable.filter((each) => ledger.of(each)).length;
  showProgress(`${number(done)} of ${number(readable.length)} reviewed`, done, readable.length);
  if (item !== last) resetPicker();
  last = item;
  const verdict = item && review.verdictText(item);
  drawDetails(item, {
    onPick: review.pick,
    picked: item && ledger.of(item)?.label,
    state: item && ledger.stateOf(item),
    verdict,
  });
  drawButtons();
  if (!item) return;
  if (!hasFlag("full")) return drawStage({ source: review.thumbnail(item) });
  const text = [item.title, verdict].filter(Boolean).join(" ");
  const boxes = byPhoto
    .get(`${item.frame_seconds} ${item.path}`)
    .filter((each) => each.box)
    .map((each) => ({ box: each.box, text: each === item ? text : undefined }));
  drawStage({ source: item.original, fallback: item.thumbnail, boxes });
}

const judgeable = () => gallery.targets().filter((item) => !item.error);
const confirmable = () => judgeable().filter((item) => item.answer && !ledger.of(item));

function drawButtons() {
  const [many, count] = [gallery.selection.size, confirmable().length];
  const isJudged = judgeable().some((item) => ledger.of(item));
  let text = many ? `Confirm ${number(count)}` : isJudged ? "Next" : "Confirm";
  if (typedText()) text = many ? `Correct ${number(many)}` : "Correct";
  Object.assign(byId("confirm"), {
    textContent: text,
    disabled: !count && !isJudged && !typedText(),
  });
  byId("discard").disabled = byId("typed").disabled = !judgeable().length;
  byId("clear").disabled = !isJudged;
  byId("undo").disabled = !ledger.canUndo;
}

// A verdict on many leaves those alone that have one, unless only such photos are selected.
function judge(choose, items = judgeable()) {
  const open = items.filter((item) => !ledger.of(item));
  const [changed, selected] = [open.length ? open : items, gallery.selection.size];
  resetPicker();
  gallery.advancing(() => ledger.judge(changed, choose));
  if (selected < 2 || !changed.length) return;
  const rest = selected - changed.length;
  const what = `${counted(changed.length, "photo")}: ${review.verdictText(changed[0])}.`;
  notify(
    `${what} ${rest ? `The other ${number(rest)} stay as they were.` : ""} Undo takes it back.`,
  );
}

// It never replaces a verdict, so Enter may be held down.
function confirm() {
  if (typedText()) return submitTyped();
  if (confirmable().length) return judge((item) => naming(item.answer), confirmable());
  if (judgeable().every((item) => ledger.of(item))) return gallery.advancing(() => {});
  notify("There is no answer to confirm. Pick a candidate, or type a name.");
}

function clear() {
  if (judgeable().some((item) => item.verdict))
    notify("A verdict in the result file can be changed, but not cleared.");
  ledger.judge(
    judgeable().filter((item) => ledger.of(item)),
    () => CLEAR,
  );
  gallery.refresh();
}

function undo() {
  const items = ledger.undo();
  if (items.length) notify(`Took back ${counted(items.length, "verdict")}.`);
  gallery.refresh(items[0]);
}

function download() {
  const rows = ledger.table();
  if (rows.length) saveAs("corrections.csv", toCsv(rows));
  else notify("Confirm or correct a photo first.");
}

async function loadFiles(event) {
  const files = [...event.target.files];
  event.target.value = "";
  const rows = (await Promise.all(files.map(fromCsv))).flat();
  const odd = rows.find(
    ({ verdict, name, label }) =>
      !/^discarded$/i.test(verdict) &&
      !(/^(confirmed|corrected)$/i.test(verdict) && (name || label)),
  );
  if (odd)
    throw new Error(
      `Nothing was loaded: the row of ${odd.path || odd.id} needs a verdict and a name.`,
    );
  const { matched, taken, kept, leftovers } = ledger.merge(rows);
  const some = (paths) =>
    paths
      .slice(0, 5)
      .map((path) => path.split(/[\\/]/).pop())
      .join(", ") + (paths.length > 5 ? "…" : "");
  const parts = [
    `Loaded ${counted(matched, "verdict")}.`,
    taken.length && `They replace older ones on ${some(taken)}.`,
    kept.length && `Yours are newer, and stay, on ${some(kept)}.`,
    leftovers.length &&
      `About other photos (${number(leftovers.length)}): ${some(leftovers.map((row) => row.path || row.id))}.`,
  ];
  notify(parts.filter(Boolean).join(" "));
  gallery.refresh();
}

usePicker({
  names: () => ledger.names,
  likely: () => gallery.current()?.guesses.map(({ taxon }) => taxon) ?? [],
  onPick: review.pick,
  onChange: drawButtons,
});
byId("confirm").onclick = once(confirm);
byId("discard").onclick = once(review.keys.x);
byId("clear").onclick = clear;
byId("undo").onclick = undo;
byId("download").onclick = download;
byId("load").onclick = () => byId("verdict-files").click();
byId("verdict-files").onchange = telling(loadFiles);
