// Which part of the page is shown, and the keys. No letter is a shortcut, so stray typing can't write a file.

import { clearErrors, showError, undoLast, waiting } from "./actions.js";
import { hasEditedRows, showChanges } from "./changes.js";
import { draftOf, hasDrafts, hasEdit } from "./drafts.js";
import "./dropping.js";
import { current, showEditor } from "./editor.js";
import { isGridInUse, showGrid } from "./grid.js";
import { $, isEnter, number, show } from "./page.js";
import { cancel, move, sayNot } from "./photo_actions.js";
import { go, hooks, known, loadList, place, refresh } from "./place.js";

const POLL_MS = 1500;

hooks.isInUse = () => Boolean(place.photo) || isGridInUse();
hooks.fail = (error) => showError(error.message, null, "connection");
hooks.loaded = () => clearErrors("connection");
hooks.draw = () => {
  const { status } = known;
  if (!status) return;
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === place.view;
  show("[data-view=todo]", `${status.folder ? "To review" : "Photos"} (${number(status.todo + status.unread)})`);
  show("[data-view=done]", status.folder && `Done (${number(status.done)})`);
  show("#progress", status.progress);
  show("#about-memory", status.memory);
  $("#search").hidden = !status.folder;
  showEditor(sayNot);
  document.body.classList.toggle("has-photo", Boolean(current));
  $("#changes").hidden = Boolean(current) || place.view !== "changes";
  $("#grid").hidden = Boolean(current) || place.view === "changes";
  if (!$("#grid").hidden) showGrid();
  if (!$("#changes").hidden && known.changes) showChanges();
  if (!current && place.photo && known.open?.id === place.photo) {
    showError(known.open.error);
    go({ photo: null }, { isStep: true });
  }
};

for (const tab of document.querySelectorAll("[data-view]")) tab.onclick = () => go({ view: tab.dataset.view });

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isInField = target.matches("textarea, select, input:not([type=file], [type=checkbox])");
  if (key === "Escape" && !event.isComposing) return escape(target, isInField);
  if (isInField) return;
  if ((event.ctrlKey || event.metaKey) && key === "z") return event.preventDefault(), event.repeat || undoLast();
  if ((event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  if (/^\S$/u.test(key) || key === "Dead" || key === "Process") {
    const field = current ? $("#caption") : $("#search input");
    field.focus();
    field.select(); // The letter then lands in it.
  } else if (current && (key === "ArrowLeft" || key === "ArrowRight")) {
    move(key === "ArrowLeft" ? -1 : 1);
  } else if (current && isEnter(event) && !event.repeat && !target.matches("button, summary")) {
    $("#caption-form").requestSubmit();
  }
});

function escape(target, isInField) {
  if (!current || target.closest("#name-form, #search")) target.blur();
  else if (isInField || hasEdit(draftOf(current.id))) cancel();
  else go({ photo: null });
}

addEventListener("beforeunload", (event) => (waiting || hasDrafts() || hasEditedRows()) && event.preventDefault());
addEventListener("focus", refresh); // Another tab may have been at work.

async function poll() {
  if (!document.hidden) await loadList();
  setTimeout(poll, POLL_MS);
}

refresh();
setTimeout(poll, POLL_MS);
