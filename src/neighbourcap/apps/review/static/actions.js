// Changes go to the program one after the other, while the person goes on. An error stays until it has been dealt with.

import { $, ask, element, number } from "./page.js";
import { go, place, refresh } from "./place.js";

const undos = [];
let last = Promise.resolve();
export let waiting = 0;

export function notify(text = "", { canUndo = false, offer } = {}) {
  $("#notice-text").textContent = text;
  $("#undo-last").hidden = !canUndo;
  Object.assign($("#notice-offer"), { hidden: !offer, textContent: offer?.text ?? "", onclick: offer?.take });
}

export function clearErrors(about = "") {
  for (const row of [...$("#errors").children]) if (row.about === about) row.remove();
}

export function showError(message, photo, about = photo?.id ?? "") {
  clearErrors(about);
  const text = photo && !message.includes(photo.name) ? `${photo.name}: ${message}` : message;
  const row = element("li", { about });
  row.append(element("span", { textContent: text }));
  if (photo && photo.id !== place.photo) row.append(element("button", { textContent: "Open it", onclick: () => go({ photo: photo.id }) }));
  row.append(element("button", { textContent: "×", ariaLabel: "Close", onclick: () => row.remove() }));
  $("#errors").append(row);
}

// `work` gives the program's answer: a `message`, and under `undo` one or more tokens that take it back.
export function act(meanwhile, work, photo) {
  clearErrors();
  if (photo) clearErrors(photo.id);
  document.body.classList.toggle("busy", ++waiting > 0);
  return (last = last.then(async () => {
    const timer = setTimeout(() => $("#notice-offer").textContent === "Stop" || notify(meanwhile), 300);
    try {
      const { message, undo = [], offer } = (await work()) ?? {};
      const tokens = [undo].flat();
      if (tokens.length) undos.push(() => takeBack(tokens, photo));
      notify(message ?? (offer && "That is ready."), { canUndo: tokens.length > 0, offer });
    } catch (error) {
      notify();
      showError(error.message, photo);
    }
    clearTimeout(timer);
    refresh();
    document.body.classList.toggle("busy", --waiting > 0);
  }));
}

// Long work goes in parts, so that it can be watched and stopped. Says whether all were done.
export async function inParts(doing, items, size, work) {
  let isStopped = false;
  for (let at = 0; at < items.length; at += size) {
    if (isStopped) return false;
    if (items.length > size) notify(`${doing}: ${number(at + 1)} of ${number(items.length)}`, { offer: { text: "Stop", take: () => (isStopped = true) } });
    await work(items.slice(at, at + size));
  }
  return true;
}

async function takeBack(tokens, photo) {
  const notes = new Set();
  let refusal;
  try {
    await inParts("Undoing, in steps", tokens.toReversed(), 1, async ([token]) => {
      await ask("take_back", { token }).then(
        ({ message }) => notes.add(message),
        (error) => (error.isBehind ? (refusal = error) : Promise.reject(error)),
      );
      tokens.pop();
    });
  } finally {
    if (tokens.length) undos.push(() => takeBack(tokens, photo));
  }
  if (refusal) throw refusal;
  const shown = photo && place.photo ? goUnlessTyping({ photo: photo.id }, { isStep: true }) : {};
  return { ...shown, message: [...notes].sort((one, other) => other.length - one.length)[0] };
}

// An answer that comes late doesn't take a field away from someone who is typing in it.
export function goUnlessTyping(changes, options) {
  if (document.activeElement.matches("main :is(textarea, input:not([type]))")) return { offer: { text: "Show it", take: () => (notify(), go(changes)) } };
  go(changes, options);
  return {};
}

// For a step that only this tab knows of.
export function offerUndo(message, undo) {
  undos.push(undo);
  notify(message, { canUndo: true });
}

const NOTHING = { message: "Nothing to undo here. Earlier changes are under “Done” and “Names and corrections”." };
export const undoLast = () => act("Undoing…", () => (undos.length ? undos.pop()() : NOTHING));

$("#undo-last").onclick = undoLast;
$("#notice-close").onclick = () => notify();
