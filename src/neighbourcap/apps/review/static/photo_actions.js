// What can be done with the open photo. Each action takes its photo and its text at once, and the page moves on.

import { act, notify, offerUndo } from "./actions.js";
import { NO_EDIT, changeDraft, draftOf, editIn, hasEdit } from "./drafts.js";
import { current, edit, isCorrected, takeTypedKeywords } from "./editor.js";
import { askAbout, search } from "./finding.js";
import { $, ask, onSubmit, same } from "./page.js";
import { go, known, listed, place, saving } from "./place.js";

const unsent = new Set();

// A tab's own save doesn't put it behind: what it has begun since goes on from the new version.
async function send(route, request) {
  try {
    const answer = await ask(route, request);
    const [before, photo] = [request.version, answer.photo];
    for (const other of unsent) if (other.photo === photo.id && other.version === before) other.version = photo.version;
    if (draftOf(photo.id).version === before) changeDraft(photo, { version: photo.version });
    known.photos = known.photos.map((each) => (each.id === photo.id ? photo : each));
    if (known.open?.id === photo.id) known.open.photo = photo;
    return answer;
  } catch (error) {
    if (error.version) changeDraft({ id: request.photo }, { version: error.version }); // The person has now been told.
    throw error;
  } finally {
    unsent.delete(request);
  }
}

function save() {
  takeTypedKeywords();
  const [photo, draft] = [current, draftOf(current.id)];
  if (!hasEdit(draft) && !$("#picture").complete) return; // nobody has seen it
  const route = isCorrected(draft) ? "correct" : "accept";
  const caption = route === "correct" ? draft.caption : photo.caption;
  if (!caption.trim()) return notify("Write a caption first, or cancel.");
  const request = { photo: photo.id, version: draft.version ?? photo.version, caption, added: draft.added, removed: draft.removed };
  const leaves = place.view === "todo" && known.status.folder;
  unsent.add(request);
  act(
    "Saving…",
    async () => {
      try {
        const answer = await send(route, request);
        if (same(editIn(draftOf(photo.id)), editIn(draft))) changeDraft(photo, NO_EDIT);
        if (leaves && place.view === "todo") known.photos = known.photos.filter(({ id }) => id !== photo.id);
        return answer;
      } finally {
        saving.delete(photo.id);
      }
    },
    photo,
  );
  const next = beside(1) ?? (leaves && listed().find(({ id }) => id !== photo.id));
  if (leaves) saving.add(photo.id);
  $("#editor").focus({ preventScroll: true });
  if (next || leaves) go({ photo: next?.id ?? null }, { isStep: true });
}

// A photo that has left the list leads to its top.
function beside(step) {
  const at = listed().findIndex(({ id }) => id === current.id);
  return listed()[at < 0 ? 0 : at + step];
}

export async function move(step) {
  if (!known.isLoaded) return;
  const [start, from] = [known.start + step * known.size, current.id];
  if (beside(step)) return go({ photo: beside(step).id }, { isStep: true });
  if (start < 0 || start >= known.total) return notify(`This is the ${step > 0 ? "last" : "first"} photo.`);
  await go({ start }, { isStep: true });
  if (place.photo === from && listed().length) go({ photo: listed().at(step > 0 ? 0 : -1).id }, { isStep: true });
}

export function cancel() {
  const [photo, draft] = [current, draftOf(current.id)];
  $("#editor").focus({ preventScroll: true });
  if (!hasEdit(draft)) return;
  edit(NO_EDIT);
  offerUndo("Your edit was dropped.", () => {
    changeDraft(photo, { ...editIn(draft), version: draft.version });
    go({ photo: photo.id });
  });
}

function change(meanwhile, route, fields, then = (answer) => answer, failed = () => {}) {
  const request = { photo: current.id, version: current.version, ...fields };
  unsent.add(request);
  act(meanwhile, () => send(route, request).then(then, (error) => (failed(), Promise.reject(error))), current);
  $("#editor").focus({ preventScroll: true });
}

function teach() {
  const [photo, { name = "", kind = "" }] = [current, draftOf(current.id)];
  const withOffer = (answer) => ({ ...answer, offer: known.status.folder && { text: `Find more of ${answer.name}`, take: () => askAbout(answer.name) } });
  const putBack = () => changeDraft(photo, { name, kind: kind || undefined, ...draftOf(photo.id) });
  edit({ name: undefined, kind: undefined });
  change("Teaching the name…", "teach_name", { name, kind }, withOffer, putBack);
}

export const sayNot = (name) => change("Saving…", "deny_name", { name });

onSubmit($("#caption-form"), save);
onSubmit($("#name-form"), teach);
$("#cancel").onclick = cancel;
$("#undo").onclick = () => change("Undoing…", "undo");
$("#similar").onclick = () => search("search_similar", { photo: current.id }, `Photos like ${current.name}`);
$("#previous").onclick = () => move(-1);
$("#next").onclick = () => move(1);
$("#back").onclick = () => go({ photo: null });
