// Where the person is, and what the program says of that place. The browser's Back button and a reload keep it.

import { ask } from "./page.js";

// `view` is "todo", "done", "found", "question" or "changes". `photo` is the open one, if any.
const START = { view: "todo", label: "", found: [], start: 0, photo: null, title: "", hint: "", name: "", chosen: [] };
export let place = history.state ?? START;
export const known = { photos: [], total: 0, start: 0, size: 1, status: null, isLoaded: false, open: null, changes: null };
export const saving = new Set(); // photos that have left "To review", though the program may not know yet
export const hooks = { draw() {}, isInUse: () => false, loaded() {}, fail() {}, corrections: 50 };

export const listed = () => known.photos.filter((photo) => !(place.view === "todo" && saving.has(photo.id)));
export const listKey = ({ view, label, found } = place) => JSON.stringify([view, label, found]);

function arrive(next) {
  const [isOtherList, isOtherScreen] = [listKey(next) !== listKey() || next.start !== place.start, next.photo !== place.photo];
  if (isOtherList) Object.assign(known, { photos: [], isLoaded: false });
  const left = place.photo;
  place = next;
  hooks.draw();
  if (isOtherList || isOtherScreen) scrollTo(0, 0);
  if (left && !place.photo) document.getElementById(left)?.scrollIntoView({ block: "center" });
  return refresh();
}

export function go(changes, { isStep = false } = {}) {
  const next = { ...(changes.view ? START : place), ...changes };
  history[isStep ? "replaceState" : "pushState"](next, "");
  return arrive(next);
}

history.scrollRestoration = "manual";
addEventListener("popstate", () => arrive(history.state ?? START));

let news = 0;

// An answer that was asked for before the latest news is dropped, so nothing old is ever drawn over something new.
export async function refresh() {
  news++;
  await Promise.all([loadList(), loadOpen()]);
}

let listing = null;

export function loadList() {
  listing ??= (async () => {
    for (let asked = -1; asked !== news; ) {
      asked = news;
      const { view, label, found, start } = place;
      const kept = hooks.isInUse() ? known.photos.map((photo) => photo.id) : [];
      const answer = await ask("list", { view, label, found, start, kept });
      if (view === "changes" && known.changes?.asked !== asked) answer.changes = { ...(await ask("changes", { limit: hooks.corrections })), asked };
      if (asked === news) Object.assign(known, answer, { isLoaded: true });
    }
  })()
    .then(() => (hooks.loaded(), hooks.draw()), hooks.fail)
    .finally(() => (listing = null));
  return listing;
}

let opening = null;

// The evidence takes longer than the list, and nothing waits for it.
function loadOpen() {
  opening ??= (async () => {
    for (let asked = -1; asked !== news && place.photo; ) {
      const id = place.photo;
      asked = news;
      const open = await ask("open", { photo: id }).catch((error) => ({ error: error.message }));
      if (asked !== news) continue;
      known.open = { id, ...open };
      known.photos = known.photos.map((photo) => (photo.id === id && open.photo) || photo);
    }
  })()
    .then(hooks.draw)
    .finally(() => (opening = null));
  return opening;
}
