// The view in which a person has photos named. The browser holds them, and the server keeps none.
import { get, offerDownloads, post } from "app/api.js";
import { drawDetails } from "app/details.js";
import {
  byId,
  config,
  counted,
  element,
  hasFlag,
  notify,
  number,
  showProgress,
  showTrouble,
} from "app/dom.js";
import * as gallery from "app/gallery.js";
import { toItem } from "app/item.js";
import { Names } from "app/names.js";
import { drawStage } from "app/stage.js";

const AT_ONCE = 4;
const [SMALL, LARGE] = [480, 20000];
const names = new Names();
// Each has a `file`, its `path`, the user's `box` and `measured` values, and what came back.
const photos = [];
const waiting = new Set();
let running = 0;
let tasks = [];
let redraw = null;

export const identify = {
  items: [],
  whenEmpty: "",
  stateOf: () => "open",
  verdictText: () => "",
  thumbnail: ({ photo }) => preview(photo, SMALL),
  draw,
  pick: explain,
  keys: { h: () => byId("heat").click() },

  async load(wanted = byId("task").value) {
    tasks = await get("tasks");
    byId("task").replaceChildren(
      ...tasks.map(({ name }) => new Option(name, name, false, name === wanted)),
    );
    describeTask();
  },

  add(found) {
    const added = found.map((each) => ({ ...each, measured: {}, previews: {} }));
    photos.push(...added);
    ask(added);
    update(added[0]);
  },

  askAgain: () => ask(photos),

  offerDownloads: () =>
    offerDownloads(({ name }) => {
      if (
        !identify.items.length ||
        identify.items.some(({ status }) => ["waiting", "failed"].includes(status))
      )
        throw new Error("Wait until the photos are named.");
      return post("convert", {
        format: name,
        records: asFile(photos.flatMap((photo) => photo.records)),
      });
    }),

  // Gives how many were stored.
  async keep() {
    const named = photos.filter(({ records }) => records.every((record) => record.photo_id));
    if (waiting.size || running || !named.length)
      throw new Error("Wait until the photos are named.");
    for (const [done, photo] of named.entries()) {
      showProgress(`Keeping ${number(done)} of ${number(named.length)}`, done, named.length);
      await post("keep", { file: photo.file, records: asFile(photo.records) });
    }
    return named.length;
  },
};

const asFile = (records) =>
  new File(
    records.map((each) => `${JSON.stringify(each)}\n`),
    "records.jsonl",
  );
const task = () => tasks.find(({ name }) => name === byId("task").value);
const options = (photo) => ({
  file: photo.file,
  task: byId("task").value,
  location: byId("location").value,
  box: photo.box?.join(),
});
const asPicture = async (request) => URL.createObjectURL(await (await request).blob());

function preview(photo, side) {
  photo.previews[side] ??= asPicture(post("preview", { file: photo.file, side })).catch(() => "");
  return photo.previews[side];
}

function setRecords(photo, records) {
  photo.records = records.map((record) => ({ ...record, path: photo.path }));
  photo.items = photo.records.map((record) => ({ ...toItem(record, names), photo }));
  photo.heat = null;
}

// A later request for a photo outdates any that is under way.
function ask(some) {
  showTrouble();
  for (const photo of some) {
    photo.ticket = {};
    setRecords(photo, [{ status: "waiting" }]);
    waiting.add(photo);
  }
  while (running < Math.min(AT_ONCE, waiting.size + running)) work();
  update();
}

async function work() {
  running += 1;
  for (const photo of waiting) {
    waiting.delete(photo);
    const { ticket } = photo;
    const records = await predict(photo).catch((error) => {
      showTrouble(error.message);
      return [{ status: "failed", error: error.message }];
    });
    if (ticket === photo.ticket) setRecords(photo, records);
    if (!redraw) redraw = setTimeout(update, 150);
  }
  running -= 1;
}

async function predict(photo) {
  const most = config.served.most_megabytes;
  if (photo.file.size >= most * 1e6)
    return [{ status: "error", error: `It is larger than ${most} MB.` }];
  const measured = Object.entries(photo.measured).filter(
    ([name, value]) => value && name in task().measurements,
  );
  const response = await post("predict", {
    ...options(photo),
    language: byId("language").value,
    detect: byId("detect").checked,
    coordinates: byId("coordinates").checked,
    measure: measured.map((pair) => pair.join("=")),
  });
  // A box that the user drew counts as a sure detection, so that teaching uses it too.
  return (await response.json()).map((record) =>
    photo.box ? { ...record, box_confidence: 1 } : record,
  );
}

function update(wanted) {
  redraw = null;
  const now = gallery.current();
  identify.items = photos.flatMap((photo) => photo.items);
  if (document.body.dataset.mode !== "identify") return;
  const photo = wanted ?? now?.photo;
  gallery.refresh(photo?.items.includes(now) ? now : photo?.items[0]);
}

function draw(item) {
  const done = photos.filter(({ records }) => records[0].status !== "waiting").length;
  const text = done
    ? `${number(done)} of ${counted(photos.length, "photo")}`
    : "Getting the model ready…";
  showProgress(text, done, photos.length);
  const { photo } = item ?? {};
  const heat = photo?.heat?.item === item ? photo?.heat : null;
  drawDetails(item, { onPick: explain, picked: heat?.label });
  if (!item) return;
  Object.assign(byId("heat"), { disabled: !item.guesses.length, ariaPressed: Boolean(heat) });
  byId("unbox").disabled = !photo.box;
  for (const input of byId("measurements").elements) {
    if (input !== document.activeElement) input.value = photo.measured[input.name] ?? "";
  }
  const boxes = photo.items.map((each) => ({
    box: each.box ?? photo.box,
    text: each === item ? `${item.title} ${item.share}` : undefined,
  }));
  const source = heat?.source ?? preview(photo, hasFlag("full") ? LARGE : SMALL);
  drawStage({ source, boxes: boxes.filter(({ box }) => box), onBox: (box) => setBox(photo, box) });
}

function setBox(photo, box) {
  photo.box = box;
  ask([photo]);
}

async function explain(taxon) {
  const item = gallery.current();
  const { photo } = item;
  notify("Drawing the heat map…", 300);
  try {
    const box = item.box_confidence ? item.box.join() : "";
    const source = await asPicture(post("explain", { ...options(photo), box, name: taxon.label }));
    photo.heat = { item, source, label: taxon.label };
    notify(`The brightest parts speak most for ${taxon.common_name || taxon.name}.`);
  } catch (error) {
    notify(error.message);
  }
  update();
}

function describeTask() {
  const { description, ready, measurements } = task();
  byId("about-task").textContent =
    description + (ready ? "" : " Its first use downloads photos and trains for minutes.");
  const field = ([name, title]) =>
    element(
      "label",
      { title },
      name.replaceAll("_", " "),
      element("input", { name, inputMode: "decimal" }),
    );
  byId("measurements").replaceChildren(...Object.entries(measurements).map(field));
}

byId("options").onsubmit = byId("measurements").onsubmit = (event) => event.preventDefault();
byId("options").onchange = () => {
  describeTask();
  // 53,5 could be meant as a latitude alone.
  const [, north, east] = byId("location").value.match(/^\s*(\d+),(\d+)\s*$/) ?? [];
  if (north) notify(`The place is taken as ${north}° north, ${east}° east.`);
  ask(photos);
};
byId("measurements").onchange = ({ target }) => {
  const { photo } = gallery.current();
  photo.measured[target.name] = target.value.trim();
  ask([photo]);
};
byId("unbox").onclick = () => setBox(gallery.current().photo, null);
byId("heat").onclick = () => {
  const item = gallery.current();
  if (item.photo.heat?.item !== item) return explain(item.guesses[0].taxon);
  item.photo.heat = null;
  update();
};
