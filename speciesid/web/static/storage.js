// Where verdicts are kept. Each place can `load` its rows and `save` some.
import { call, get } from "app/api.js";

export const onServer = {
  load: () => get("verdicts"),
  save(rows) {
    const body = JSON.stringify(rows);
    const headers = { "content-type": "application/json" };
    // A small request may outlive the page.
    return call("verdicts", { method: "PUT", body, headers, keepalive: rows.length < 50 });
  },
};

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(new Error("This browser cannot store them."));
  });

// An id is a hash of the picture, so all pages share their verdicts. One that is only a hash of a
// path, as in the oldest results, means something on its own page alone.
export function inBrowser(store, items) {
  const local = new Set(items.filter((x) => x.id_is_path && !x.row.photo_id).map((x) => x.ids[0]));
  const keyOf = (id) => (local.has(id) ? `${store}:${id}` : id);
  let opened;
  async function transaction(mode) {
    if (!opened) {
      const request = indexedDB.open("speciesid", 1);
      request.onupgradeneeded = () => request.result.createObjectStore("verdicts");
      opened = await done(request);
    }
    return opened.transaction("verdicts", mode);
  }
  const place = {
    async load() {
      const own = new Set(items.map((item) => keyOf(item.ids[0])));
      const table = (await transaction("readonly")).objectStore("verdicts");
      const [keys, rows] = await Promise.all([done(table.getAllKeys()), done(table.getAll())]);
      const stored = rows.filter((_, position) => own.has(keys[position]));
      const [earlier, spent] = earlierVerdicts(store, items, new Set(stored.map((row) => row.id)));
      if (earlier.length) await place.save(earlier);
      for (const key of spent) localStorage.removeItem(key);
      return [...stored, ...earlier];
    },
    async save(rows) {
      const writing = await transaction("readwrite");
      for (const row of rows) writing.objectStore("verdicts").put(row, keyOf(row.id));
      writing.commit();
      await done(writing);
    },
  };
  return place;
}

// Until 0.4.0, localStorage had a label, or "" for a discard, under speciesid:STORE:ID.
// One that is by path is spent once it is taken, or the next photo at that path would inherit it.
function earlierVerdicts(store, items, known) {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith("speciesid:"));
  const byEnd = new Map(keys.map((key) => [key.split(":")[2], key]));
  const [rows, spent] = [[], []];
  for (const { ids, id_is_path } of keys.length ? items : []) {
    const byPath = id_is_path ? ids.at(-1) : null;
    const places = ids.flatMap((id) => [
      `speciesid:${store}:${id}`,
      id !== byPath && byEnd.get(id),
    ]);
    const key = places.find((each) => each && localStorage.getItem(each) !== null);
    if (!key) continue;
    const label = localStorage.getItem(key);
    const verdict = label ? "corrected" : "discarded";
    if (!known.has(ids[0])) rows.push({ id: ids[0], label, verdict, reviewed_at: "" });
    if (key.endsWith(`:${byPath}`)) spent.push(key);
  }
  return [rows, spent];
}
