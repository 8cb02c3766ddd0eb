// The dialog that follows a training on the verdicts, and offers its model.
import { get, post } from "app/api.js";
import { byId, counted, element, number } from "app/dom.js";

const POLL_MS = 400;
// With fewer held-out photos, a score says little.
const ENOUGH = 30;

// `onUse` is given the new task's name.
export async function teach(onUse) {
  let state = await (await post("teach")).json();
  byId("use").onclick = () => onUse(state.task);
  draw(state);
  byId("teaching").showModal();
  while (state.status === "running") {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    state = await get("teach").catch((error) => ({ status: "failed", error: error.message }));
    draw(state);
  }
  if (!byId("teaching").open) byId("teaching").showModal();
  byId("use").focus();
}

function draw(state) {
  const titles = {
    running: "Learning from your verdicts",
    done: `${state.task} is ready`,
    failed: "It could not learn",
  };
  byId("teaching-title").textContent = titles[state.status];
  byId("use").hidden = state.status !== "done";
  byId("teaching-share").hidden = state.status !== "running";
  byId("teaching-share").value = state.done / (state.total || 1) || 0;
  const line = (text, className = "") => element("p", { className }, text);
  const lines = [];
  if (state.status === "running") {
    lines.push(
      line(
        state.total
          ? `${state.step}: ${number(state.done)} of ${number(state.total)}`
          : `${state.step}…`,
      ),
    );
  }
  if (state.error) lines.push(line(state.error));
  if (state.task) lines.push(...result(state, line));
  const warnings = (state.warnings ?? []).map((text) => line(text, "quiet small"));
  byId("teaching-text").replaceChildren(...lines, ...warnings);
}

function* result(state, line) {
  const count = state.held_out_images;
  if (count) {
    yield line(`${(100 * state.held_out_accuracy).toFixed(0)}% right`, "score");
    yield line(
      `That is its best guess on ${counted(count, "held-out photo")}, each left out of a trial run${count < ENOUGH ? ", too few to judge by" : ""}.`,
    );
    yield line(`${state.held_out_method}.`, "quiet small");
  } else yield line("There are too few photos to measure it.");
  const known = state.extends
    ? ` It keeps the classes of ${state.extends}, which stays as it is.`
    : "";
  yield line(`It learnt from ${counted(state.images, "photo")}.${known}`);
  for (const [name, why] of Object.entries(state.at_risk))
    yield line(`It may now miss some photos of ${name}, since ${why}.`, "small");
}
