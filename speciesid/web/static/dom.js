// Making elements and text. Strings always become text nodes, never markup.
export const byId = (id) => document.getElementById(id);
export const config = JSON.parse(byId("data").textContent);
export const number = (n) => n.toLocaleString("en");
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
// Rounded down, so that it never claims certainty.
export const percent = (share) => `${Math.min(99, Math.floor(share * 100))}%`;

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const setFlag = (name, on) => document.body.toggleAttribute(`data-${name}`, Boolean(on));
export const hasFlag = (name) => document.body.hasAttribute(`data-${name}`);

let fading;
export function notify(text, seconds = 3 + text.length / 15) {
  byId("notice").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => byId("notice").replaceChildren(), seconds * 1000);
}

// It stays until it is called with nothing.
export function showTrouble(text) {
  Object.assign(byId("trouble"), { textContent: text ?? "", hidden: !text });
}

export function showProgress(text, done, total) {
  byId("progress").textContent = text;
  byId("share").value = done / (total || 1);
}

// For an action that moves on to the next photo, which a double click would hit too.
export const once = (action) => (event) => event.detail > 1 || action();

export function saveAs(name, blob) {
  element("a", { href: URL.createObjectURL(blob), download: name }).click();
}

// Small preferences. A browser that refuses storage only forgets them.
export function remember(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(`speciesid-${key}`, JSON.stringify(value));
    return JSON.parse(localStorage.getItem(`speciesid-${key}`));
  } catch {
    return null;
  }
}
