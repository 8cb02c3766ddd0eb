// Starts the page: the review alone, or from a server with the other views.
import { telling } from "app/api.js";
import { byId, config, counted, hasFlag, notify, remember, setFlag, showTrouble } from "app/dom.js";
import * as gallery from "app/gallery.js";
import { identify } from "app/identify.js";
import { listen } from "app/keyboard.js";
import { ledger, review } from "app/review.js";
import { teach } from "app/teach.js";
import { acceptPhotos } from "app/uploads.js";

const VIEWS = { identify, review };
const viewNow = () => VIEWS[document.body.dataset.mode];

function show(mode) {
  document.body.dataset.mode = mode;
  document.title = mode === "review" ? `Review of ${byId("title").textContent}` : "speciesid";
  for (const name of Object.keys(VIEWS)) byId(`tab-${name}`).ariaPressed = name === mode;
  if (config.served) {
    history.replaceState(null, "", `#${mode}`);
    viewNow().offerDownloads();
  }
  gallery.show(viewNow());
}

async function startApp() {
  const { languages, kept } = config.served;
  const spoken = navigator.language.toLowerCase().replace("-", "_");
  const [stated] = await Promise.all([review.load(), identify.load()]);
  const wanted = [stated, remember("language"), spoken, spoken.split("_")[0], "en"];
  const language = wanted.find((code) => languages.includes(code));
  const titles = new Intl.DisplayNames(["en"], { type: "language" });
  const options = languages.map(
    (code) => new Option(titles.of(code.replace("_", "-")), code, false, code === language),
  );
  byId("language").append(...options.sort((a, b) => a.text.localeCompare(b.text)));
  if (language !== (stated ?? "en")) await review.load(language);

  const reload = () => review.load(byId("language").value);
  byId("language").onchange = telling(async ({ target }) => {
    remember("language", target.value);
    identify.askAgain();
    await reload();
    if (viewNow() === review) show("review");
  });
  byId("keep").onclick = telling(async () => {
    const count = await identify.keep();
    await reload();
    show("review");
    notify(`Kept ${counted(count, "photo")} in ${kept}.`);
  });
  byId("teach").onclick = telling(async () => {
    await ledger.saved();
    await teach(async (task) => {
      await identify.load(task);
      identify.askAgain();
      show("identify");
    });
  });
  for (const mode of Object.keys(VIEWS)) byId(`tab-${mode}`).onclick = () => show(mode);
  acceptPhotos((photos) => {
    if (viewNow() !== identify) show("identify");
    identify.add(photos);
  });
  const asked = location.hash.slice(1);
  show(Object.hasOwn(VIEWS, asked) ? asked : review.items.length ? "review" : "identify");
}

async function start() {
  setFlag("served", config.served);
  if (config.served) await startApp();
  else await review.load().then(() => show("review"));
  listen(viewNow);
  byId("filters").onclick = () => setFlag("side", !hasFlag("side"));
  addEventListener("focus", async () => {
    await review.reread();
    gallery.refresh();
  });
}

start().catch((error) => showTrouble(error.message));
