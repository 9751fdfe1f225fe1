// What all parts of the page share: making elements, and asking the program.

export const $ = (selector, within = document) => within.querySelector(selector);
export const copyOf = (template) => $(`#${template}`).content.firstElementChild.cloneNode(true);
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, one) => `${number(count)} ${one}${count === 1 ? "" : "s"}`;
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const withPlainBreaks = (text) => text.replace(/\r\n?/g, "\n"); // as a text field gives them back

// An element that is drawn again loses the focus, a click that has begun, and a selection. So only news is drawn.
export function redraw(parent, facts, children) {
  if (!same(parent.facts, facts)) parent.replaceChildren(...children(facts));
  parent.facts = facts;
}

export function show(selector, text) {
  redraw($(selector), text || "", (said) => [said]);
  $(selector).hidden = !text;
}

export const withMarks = (pieces) => pieces.map((textContent, at) => (at % 2 ? element("mark", { textContent }) : textContent));

// Each item keeps its row for as long as it is listed.
export function showRows(list, items, keyOf, newRow, fill) {
  const keys = new Set(items.map(keyOf));
  for (const row of [...list.children]) if (!keys.has(row.key)) row.remove();
  const kept = new Map([...list.children].map((row) => [row.key, row]));
  items.forEach((item, at) => {
    const row = kept.get(keyOf(item)) ?? Object.assign(newRow(item), { key: keyOf(item) });
    fill(row, item);
    if (list.children[at] !== row) list.insertBefore(row, list.children[at] ?? null);
  });
}

export function showThumbnail(image, picture) {
  image.hidden = !picture; // as for a photo of another folder
  if (picture && image.getAttribute("src") !== `${picture}/small`) image.src = `${picture}/small`;
}

export function onSubmit(form, handle) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handle(form.elements);
  };
}

export const isEnter = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing;

export function submitOnEnter(field) {
  field.onkeydown = (event) => {
    if (!isEnter(event)) return;
    event.preventDefault();
    if (!event.repeat) field.form.requestSubmit();
  };
}

export async function ask(route, body = {}) {
  const isFile = body instanceof File;
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The page can't reach neighbourcap. Start the demo command again. What you typed is kept.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const message = answer.message ?? `neighbourcap failed (${response.status}). Its terminal says why.`;
  throw Object.assign(new Error(message), { isBehind: response.status === 409, version: answer.version });
}
