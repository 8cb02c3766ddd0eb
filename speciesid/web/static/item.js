// An item is a record as the page shows it: with its `answer` and `guesses` as taxa.
import { percent } from "app/dom.js";
import { folded, shown } from "app/names.js";

// The title and place of each group that has no name. Those with one come second.
const NAMELESS = {
  unknown: ["Unknown", 0],
  empty: ["Empty", 2],
  person: ["People", 3],
  vehicle: ["Vehicles", 4],
  error: ["Unreadable", 5],
  waiting: ["Waiting…", 6],
  failed: ["Not named", 6],
};

export function toItem(record, names) {
  const guesses = (record.candidates ?? []).map((each) => ({
    taxon: names.labelled(each.label) ?? each,
    probability: each.probability,
  }));
  const answer = answerOf(record, guesses, names);
  const [nameless, place] = NAMELESS[record.status] ?? NAMELESS.unknown;
  const title = record.name ? shown(answer) : nameless;
  const subtitle = [
    record.name && record.name !== title && record.name,
    ["genus", "family", "order"].includes(record.rank) && record.rank,
  ]
    .filter(Boolean)
    .join(", ");
  return {
    ...record,
    guesses,
    answer,
    title,
    subtitle,
    group: record.name ? `=${record.name}` : record.status,
    section: record.name ? `=${record.name}` : record.status,
    place: record.name ? 1 : place,
    sure: record.confidence ?? guesses[0]?.probability ?? 1,
    share: record.confidence ? percent(record.confidence) : "",
    file: record.path.split(/[\\/]/).pop(),
    text: folded(`${title} ${subtitle} ${record.path}`),
  };
}

function answerOf({ name, common_name, rank, status }, guesses, names) {
  if (!name) return ["empty", "person", "vehicle"].includes(status) ? names.ofKind(status) : null;
  const own = guesses.find(({ taxon }) => taxon.name === name)?.taxon ?? names.named(name);
  return own ?? { label: name, name, common_name: common_name ?? "", rank: rank ?? "unranked" };
}
