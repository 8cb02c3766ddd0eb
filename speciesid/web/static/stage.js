// The current photo with its boxes, small beside the grid or large in its place.
import { byId, element, hasFlag, span } from "app/dom.js";

// A drag of fewer pixels is a click.
const LEAST_DRAG = 8;
const [frame, picture] = [byId("frame"), byId("picture")];
let scene = {};

// `source` is an address or its promise, and `fallback` a thumbnail for when that fails.
// Each of `boxes` has a `box`, and perhaps a `text`. `onBox` is given one that the user draws.
export async function drawStage(next) {
  const isNew = next.source !== scene.source;
  const wasMissing = !isNew && scene.isMissing;
  scene = { ...next, isMissing: wasMissing };
  const parent = byId(hasFlag("full") ? "large" : "small");
  if (byId("stage").parentNode !== parent) {
    parent.append(byId("stage"));
    zoom(false);
  }
  frame.classList.toggle("drawable", Boolean(scene.onBox));
  drawBoxes();
  if (!isNew) return;
  zoom(false);
  frame.classList.add("loading");
  byId("stand-in").hidden = true;
  const source = await next.source;
  if (source && next.source === scene.source) picture.src = source;
  if (picture.complete && picture.naturalWidth && picture.getAttribute("src") === source)
    picture.onload();
}

picture.onload = () => {
  const width = scene.isMissing ? `min(100cqw, ${picture.naturalWidth}px)` : "";
  frame.style.cssText = `--ratio: ${picture.naturalWidth / picture.naturalHeight}; --width: ${picture.naturalWidth}px; max-width: ${width}`;
  frame.classList.remove("loading");
};

picture.onerror = () => {
  const canFallBack = scene.fallback && !scene.isMissing;
  scene.isMissing = true;
  byId("stand-in").hidden = false;
  byId("stand-in").textContent = canFallBack
    ? "This is only the thumbnail. The original has moved, or is of a kind that needs “speciesid serve”."
    : "This photo cannot be shown. It is unreadable, or it has moved or changed.";
  drawBoxes();
  if (canFallBack) picture.src = scene.fallback;
};

function drawBoxes(boxes = scene.isMissing ? [] : (scene.boxes ?? [])) {
  const node = ({ box: [x, y, width, height], text }) => {
    const className = [
      "box",
      text !== undefined && "own",
      y > 0.12 && "low",
      x + width / 2 > 0.5 && "right",
    ]
      .filter(Boolean)
      .join(" ");
    const style = `left: ${100 * x}%; top: ${100 * y}%; width: ${100 * width}%; height: ${100 * height}%`;
    return element("div", { className, style }, ...(text ? [span("", text)] : []));
  };
  byId("boxes").replaceChildren(...boxes.map(node));
}

// One pixel of the photo to one of the page, around a point or else the animal.
export function zoom(on = !frame.classList.contains("zoomed"), point = undefined) {
  frame.classList.toggle("zoomed", on && hasFlag("full"));
  byId("zoom").ariaPressed = frame.classList.contains("zoomed");
  if (!on) return;
  const [x, y, width, height] = scene.boxes?.find((each) => each.text)?.box ?? [0, 0, 1, 1];
  const [across, down] = point ?? [x + width / 2, y + height / 2];
  const { clientWidth, clientHeight } = byId("viewport");
  byId("viewport").scrollTo(
    across * frame.offsetWidth - clientWidth / 2,
    down * frame.offsetHeight - clientHeight / 2,
  );
}

function pointOf(event) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return shares.map((share) => Math.max(0, Math.min(1, share)));
}

function between(start, end) {
  const [[x, y], [u, v]] = [pointOf(start), pointOf(end)];
  const least = Math.min(
    Math.abs(start.clientX - end.clientX),
    Math.abs(start.clientY - end.clientY),
  );
  const box = [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
  return least >= LEAST_DRAG && box[2] && box[3]
    ? box.map((value) => Number(value.toFixed(4)))
    : null;
}

frame.onpointerdown = (start) => {
  const { onBox } = scene;
  if (start.button) return;
  if (onBox) frame.setPointerCapture(start.pointerId);
  frame.onpointermove = (now) =>
    onBox && between(start, now) && drawBoxes([{ box: between(start, now), text: "" }]);
  frame.onpointerup = frame.onpointercancel = (end) => {
    frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
    const box = onBox && between(start, end);
    if (end.type === "pointercancel") drawBoxes();
    else if (box) onBox(box);
    else if (hasFlag("full")) zoom(undefined, pointOf(end));
    else byId("open").click();
  };
};
byId("zoom").onclick = () => zoom();
