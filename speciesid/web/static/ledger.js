// The verdicts on a review's items: the current ones, their undoing, and their way to storage.
import { showTrouble } from "app/dom.js";
import { CLEAR, stateOf, understood, verdictInRecord } from "app/verdict.js";

const RETRY_MS = 2000;

export class Ledger {
  #rows = new Map();
  #unsaved = new Map();
  #history = [];
  #leftovers = new Map();
  #byId = new Map();
  #saving = null;
  #changes = 0;

  constructor(place) {
    this.place = place;
    addEventListener("beforeunload", (event) => this.#unsaved.size && event.preventDefault());
  }

  // Verdicts that are still on their way, and those that can be undone, outlast new items.
  use(items, names) {
    Object.assign(this, { items, names });
    this.#byId = new Map(items.flatMap((item) => item.ids.map((id) => [id, item])));
  }

  of(item) {
    const row = this.#rows.get(item.ids[0]);
    return row && row.verdict !== "open" ? row : verdictInRecord(item);
  }

  stateOf = (item) => stateOf(item, this.of(item));
  get canUndo() {
    return this.#history.length > 0;
  }

  // Another tab, or a program, may have changed what is stored. `given` came with the page.
  async refresh(given = []) {
    const before = this.#changes;
    const stored = await this.place.load().catch((error) => {
      showTrouble(`Cannot read the verdicts. ${error.message}`);
    });
    if (before !== this.#changes || this.#unsaved.size) return;
    if (stored) this.#rows.clear();
    for (const [item, row] of this.#matched(stored ?? [])) this.#rows.set(item.ids[0], row);
    // With equal times, the file has been edited by hand. With none, it is the older.
    for (const [item, row] of this.#matched(given)) {
      const own = this.#rows.get(item.ids[0]);
      if (!own || (row.reviewed_at && row.reviewed_at >= own.reviewed_at))
        this.#rows.set(row.id, row);
    }
  }

  // Takes a file's rows. Of two verdicts that disagree, the newer holds.
  merge(rows) {
    const matched = [...this.#matched(rows)];
    const isNewer = ([item, row]) => row.reviewed_at >= (this.of(item)?.reviewed_at ?? "");
    const conflicts = matched.filter(
      ([item, row]) => this.of(item) && this.of(item).name !== row.name,
    );
    const [taken, kept] = [true, false].map((wins) =>
      conflicts.filter((pair) => isNewer(pair) === wins).map(([item]) => item.path),
    );
    this.#change(matched.filter(isNewer));
    const leftovers = rows.filter((row) => !this.#byId.has(row.id));
    return { matched: matched.length, taken, kept, leftovers };
  }

  *#matched(rows) {
    for (const row of rows) {
      const item = this.#byId.get(row.id);
      if (item) yield [item, understood({ ...row, id: item.ids[0] }, this.names)];
      else this.#leftovers.set(row.id, row);
    }
  }

  // `choose` gives each item's verdict. All of them are one step to undo.
  judge(items, choose) {
    const reviewed_at = new Date().toISOString();
    this.#change(items.map((item) => [item, { ...choose(item), reviewed_at }]));
  }

  #change(pairs) {
    if (pairs.length)
      this.#history.push(pairs.map(([{ ids }]) => [ids[0], this.#rows.get(ids[0])]));
    this.#write(pairs);
  }

  // Gives the items that it changed.
  undo() {
    const reviewed_at = new Date().toISOString();
    const step = (this.#history.pop() ?? []).filter(([id]) => this.#byId.has(id));
    const pairs = step.map(([id, row]) => [this.#byId.get(id), { ...(row ?? CLEAR), reviewed_at }]);
    this.#write(pairs);
    return pairs.map(([item]) => item);
  }

  #write(pairs) {
    this.#changes += 1;
    for (const [item, given] of pairs) {
      const row = { ...given, id: item.ids[0], verdict: stateOf(item, given) };
      this.#rows.set(row.id, row);
      this.#unsaved.set(row.id, row);
    }
    this.saved();
  }

  // Resolves once the verdicts so far have been stored, or an attempt has failed.
  saved() {
    this.#saving ??= this.#save().finally(() => {
      this.#saving = null;
    });
    return this.#saving;
  }

  async #save() {
    while (this.#unsaved.size) {
      const rows = [...this.#unsaved.values()];
      try {
        await this.place.save(rows);
      } catch (error) {
        showTrouble(
          `Your last verdicts are not saved. ${error.message} Download the corrections before you leave.`,
        );
        setTimeout(() => this.saved(), RETRY_MS);
        return;
      }
      showTrouble();
      for (const row of rows) if (this.#unsaved.get(row.id) === row) this.#unsaved.delete(row.id);
    }
  }

  // With the loaded rows that are about other photos, so that the file may replace theirs.
  table() {
    const judged = this.items.filter((item) => this.of(item));
    const row = (item) => ({
      ...item.row,
      ...this.of(item),
      verdict: this.stateOf(item),
      id: item.ids[0],
    });
    const others = [...this.#leftovers.values()].filter(({ id }) => !this.#byId.has(id));
    return [...judged.map(row), ...others];
  }
}
