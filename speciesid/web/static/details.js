// What is known of the current photo: the answer, its reason, and the candidates.
import { byId, element, once, percent, span } from "app/dom.js";
import { shown } from "app/names.js";

export function taxonText(taxon) {
  const isBroad = ["genus", "family", "order"].includes(taxon.rank);
  const more = [shown(taxon) !== taxon.name && taxon.name, isBroad && taxon.rank].filter(Boolean);
  return [shown(taxon), element("i", {}, more.join(", "))];
}

// `onPick` is given a candidate's taxon, and `picked` is the label of the one to mark.
export function drawDetails(item, { onPick, picked, state = "", verdict = "" }) {
  byId("details").style.visibility = item ? "" : "hidden";
  if (!item) return;
  byId("answer").textContent = [item.title, item.share].filter(Boolean).join(", ");
  const time = item.captured_at?.slice(0, 19).replace("T", " ");
  const event = [
    item.frame_seconds && `at ${item.frame_seconds} s`,
    item.frame_count > 1 && `the best of ${item.frame_count} frames`,
    item.individual_count > 1 && `${item.individual_count} at once`,
  ];
  byId("facts").textContent = [item.subtitle, item.path, time, ...event]
    .filter(Boolean)
    .join(" · ");
  byId("remarks").textContent = [item.error, item.reason, ...(item.warnings ?? [])]
    .filter(Boolean)
    .join(" ");
  byId("notes").textContent = (item.notes ?? []).join(" ");
  Object.assign(byId("verdict"), { className: state, textContent: verdict });
  const button = ({ taxon, probability }, place) =>
    element(
      "button",
      {
        className: "row",
        style: `--share: ${probability * 100}%`,
        title: taxon.name,
        ariaPressed: taxon.label === picked,
        onclick: once(() => onPick(taxon)),
      },
      element("kbd", {}, `${place + 1}`),
      span("name", ...taxonText(taxon)),
      percent(probability),
    );
  byId("candidates").replaceChildren(...item.guesses.map(button));
}
