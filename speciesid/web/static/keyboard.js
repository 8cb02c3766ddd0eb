// The keys that every view has, and the way to a view's own.
import { byId, hasFlag } from "app/dom.js";
import * as gallery from "app/gallery.js";
import { zoom } from "app/stage.js";

const KEYS = {
  " ": () => gallery.open(!hasFlag("full")),
  escape: () => gallery.open(false) ?? (gallery.selection.size && gallery.toggleAll()),
  z: () => zoom(),
  g: (shift) => gallery.nextGroup(shift ? -1 : 1),
  "/": () => byId("search").focus(),
  arrowright: (shift) => gallery.move(1, shift),
  arrowleft: (shift) => gallery.move(-1, shift),
  arrowdown: (shift) => gallery.moveRow(1, shift),
  arrowup: (shift) => gallery.moveRow(-1, shift),
};

export function listen(viewNow) {
  document.onkeydown = (event) => {
    const [key, view] = [event.key.toLowerCase(), viewNow()];
    if ((event.ctrlKey || event.metaKey) && key === "z" && !event.target.matches("input")) {
      event.preventDefault();
      return view.keys.u?.();
    }
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (document.querySelector("dialog[open], :popover-open")) return;
    if (event.target.matches("input, select")) {
      if (key === "escape" || (key === "enter" && !event.target.matches("#typed")))
        event.target.blur();
      return;
    }
    if (event.target.matches("button, summary") && (key === "enter" || key === " ")) return;
    const guess = /^[1-9]$/.test(key) && gallery.current()?.guesses[key - 1];
    const action = guess ? () => view.pick(guess.taxon) : (view.keys[key] ?? KEYS[key]);
    if (!action) return;
    event.preventDefault();
    // A key that is held down may move or confirm, but not run over other verdicts.
    if (!event.repeat || /^(enter|arrow)/.test(key)) action(event.shiftKey && view.isGrouped);
  };
  // After a click, the keys belong to the photos again.
  document.addEventListener(
    "click",
    (event) => event.detail && event.target.closest("button, summary")?.blur(),
  );
  byId("state").onchange = byId("limit").onpointerup = (event) => event.target.blur();
}
