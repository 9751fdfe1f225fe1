// What each button and key does.

import { showChanges } from "./changes.js";
import { current, editCaption, forgetDraft, isEdited, showPhoto, typed } from "./editor.js";
import { $, act, ask, edit, onSubmit, undoLast } from "./page.js";
import { loadQueue, photoBeside, queue, scrollToCurrent, showQueue } from "./queue.js";

const POLL_MS = 1500;
const MOST_BYTES = 1e9; // as in web.py, whose refusal a browser doesn't read while it is still sending
const EMPTY = { todo: "Every photo has been reviewed.", done: "No photo has been reviewed yet.", found: "Nothing was found." };
let openedAt = 0; // not its place by now: whoever works from the top goes on there, though newly read photos came first

function draw() {
  showQueue(current?.id, (id) => act("Opening…", () => open(id)));
  $("#photos").hidden = queue.view === "changes";
  $("#changes").hidden = queue.view !== "changes";
  $("#empty").hidden = Boolean(current) || !queue.status.has_folder;
  const isWaiting = queue.view === "todo" && (queue.status.is_reading || !queue.status.done);
  $("#empty").textContent = !isWaiting ? EMPTY[queue.view] : queue.status.is_reading ? "Reading the photos…" : "No photo could be read.";
}

async function open(id) {
  const isOther = id !== current?.id;
  if (isOther) openedAt = queue.photos.findIndex((photo) => photo.id === id);
  try {
    showPhoto(id ? await ask("open", { photo: id }) : null, sayNot);
  } finally {
    await loadQueue();
    draw();
  }
  if (!isOther) return;
  scrollToCurrent();
  if ($("#editor").getBoundingClientRect().top < 0) $("#editor").scrollIntoView();
  if (!document.activeElement.matches("#previous, #next, textarea, input:not([type=file])")) $("#editor").focus({ preventScroll: true });
}

async function refresh() {
  if (queue.view !== "changes") return open(current?.id);
  await showChanges(refresh);
  await loadQueue();
  draw();
}

async function showView(view, start = 0) {
  Object.assign(queue, { view, start });
  if (view === "changes") return refresh();
  await loadQueue();
  await open(queue.photos[0]?.id);
}

// The photo stays open, to show what the edit did.
const editPhoto = (waiting, route, body, then) =>
  act(waiting, async () => {
    const answer = await edit(route, { photo: current.id, ...body });
    then?.();
    await refresh();
    return answer;
  });

const sayNot = (name) => editPhoto("Saving…", "deny_name", { name });

const move = (step) =>
  act("Opening…", async () => {
    const photo = await photoBeside(current?.id, step);
    return photo ? open(photo.id) : { message: `This is the ${step > 0 ? "last" : "first"} photo.` };
  });

const save = () =>
  act("Saving…", async () => {
    const { id } = current;
    const caption = typed();
    const answer = await edit(isEdited() ? "correct" : "accept", { photo: id, caption });
    if (typed() === caption) forgetDraft(id);
    await loadQueue();
    const goesOn = queue.view === "todo" && queue.status.has_folder;
    await open(goesOn ? (queue.photos[openedAt] ?? queue.photos[0])?.id : id);
    return answer;
  });

const undo = () =>
  act("Undoing…", async () => {
    const answer = await undoLast();
    await (answer.photo && queue.view !== "changes" ? open(answer.photo) : refresh());
    return answer;
  });

const search = (route, body, title, note = "") =>
  act(`Searching… ${note}`, async () => {
    const { found, message } = await ask(route, body);
    Object.assign(queue, { found, title });
    await showView("found");
    return { message };
  });

const drop = (file) =>
  act(`Reading ${file.name}…`, async () => {
    if (queue.status.has_folder) throw new Error("This page shows a folder. To drop photos, start the demo without one.");
    if (file.size > MOST_BYTES) throw new Error(`${file.name} is larger than the limit of 1 GB.`);
    await open(null); // or an error would stand beside the last photo
    const { photo } = await ask(`drop?name=${encodeURIComponent(file.name)}`, file);
    queue.view = "todo";
    await open(photo);
  });

onSubmit($("#caption-form"), save);
onSubmit($("#name-form"), ({ name, kind }) =>
  editPhoto("Teaching the name…", "teach_name", { name: name.value, kind: kind.value }, () => name.form.reset()),
);
onSubmit($("#search"), ({ query }) =>
  search("search", { query: query.value }, `Best matches for “${query.value}”`, "The first search by words takes longer: it loads the model that reads text, and downloads that once."),
);
$("#similar").onclick = () => search("search_similar", { photo: current.id }, `Photos like ${current.name}`);
$("#undo").onclick = () => editPhoto("Undoing…", "undo", {});
$("#undo-last").onclick = undo;
$("#previous").onclick = () => move(-1);
$("#next").onclick = () => move(1);
$("#earlier").onclick = () => act("Opening…", () => showView(queue.view, Math.max(0, queue.start - queue.size)));
$("#later").onclick = () => act("Opening…", () => showView(queue.view, queue.start + queue.size));
for (const tab of document.querySelectorAll("[data-view]")) tab.onclick = () => act("Opening…", () => showView(tab.dataset.view));

$("#drop input").onchange = ({ target }) => {
  if (target.files.length) drop(target.files[0]);
  target.value = "";
};
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  drop(event.dataTransfer.files[0]);
});

const ON_A_PHOTO = {
  j: () => move(1),
  k: () => move(-1),
  ArrowRight: () => move(1),
  ArrowLeft: () => move(-1),
  a: save,
  e: editCaption,
  n: () => $("#name-form input").focus(),
  s: () => current.is_dropped || $("#similar").click(),
  x: () => $("#recognised button")?.click(),
};
const ANYWHERE = {
  u: undo,
  "/": () => ($("#search input").focus(), $("#search input").select()),
  "?": () => ($("#keys summary").click(), $("#keys").scrollIntoView()),
  1: () => $("[data-view=todo]").click(),
  2: () => queue.status.has_folder && $("[data-view=done]").click(),
  3: () => $("[data-view=changes]").click(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("textarea, input:not([type=file])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const action = ANYWHERE[event.key] ?? (current && queue.view !== "changes" && ON_A_PHOTO[event.key]);
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && "aux".includes(event.key))) action();
});

async function poll() {
  const isIdle = () => !document.hidden && !document.body.classList.contains("busy");
  try {
    if (isIdle()) await loadQueue();
    if (isIdle()) draw();
    if (isIdle() && !current && queue.view === "todo" && queue.status.has_folder && queue.photos.length) await act("Opening…", () => open(queue.photos[0].id));
  } catch {
    // The next action says that the program has stopped.
  }
  setTimeout(poll, POLL_MS);
}

await act("Opening…", () => showView("todo"));
setTimeout(poll, POLL_MS);
