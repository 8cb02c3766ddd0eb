// Calls to the app's server. A failure throws an error with a message for the user.
import { byId, config, element, notify, saveAs, span } from "app/dom.js";

export async function call(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("speciesid does not answer. Is it still running?");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail?.[0]?.msg ?? detail ?? `speciesid failed (${response.status}).`);
  throw Object.assign(error, { status: response.status });
}

export const get = async (path) => (await call(path)).json();

// A list repeats its field, and an empty value is left out.
export function post(path, fields = {}) {
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value) body.append(name, value);
  }
  return call(path, { method: "POST", body });
}

export const telling = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    notify(error.message);
  }
};

// `request` asks the server for one format. `own` are further entries, each with its `run`.
export function offerDownloads(request, own = []) {
  const formats = config.served.formats.map((format) => ({
    ...format,
    async run() {
      const response = await request(format);
      saveAs(response.headers.get("content-disposition").split('"')[1], await response.blob());
    },
  }));
  const entry = ({ name, description, run }) => {
    const onclick = telling(() => {
      byId("formats").hidePopover();
      return run();
    });
    return element("button", { onclick }, element("b", {}, name), span("quiet small", description));
  };
  byId("formats").replaceChildren(...[...own, ...formats].map(entry));
}
