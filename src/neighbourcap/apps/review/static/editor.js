// The open photo. What was typed for a photo stays in its field until it is saved, whatever else happens.

import { $, element } from "./page.js";

const field = $("#caption");
export let current = null;

const draftKey = () => `draft-${current.id}`;
export const typed = () => field.value.trim();
export const isEdited = () => typed() !== current.caption.trim();
export const forgetDraft = (id) => sessionStorage.removeItem(`draft-${id}`);

export function showPhoto(photo, sayNot) {
  const isOther = photo?.id !== current?.id;
  current = photo;
  $("#editor").hidden = !photo;
  if (!photo) return;
  if (isOther) {
    $("#picture").removeAttribute("src"); // or the last photo stays on show until this one has loaded
    $("#picture").src = `photos/${photo.id}/large`;
    $("#name-form").reset();
  }
  $("#picture").alt = photo.caption;
  $("#file").textContent = photo.name;
  $("#verdict").className = `verdict ${photo.level}`;
  $("#verdict b").textContent = `${photo.label}:`;
  $("#verdict span").textContent = photo.reason;
  field.value = sessionStorage.getItem(draftKey()) ?? photo.caption;
  $("#suggestion").hidden = photo.suggestion === photo.caption;
  $("#suggestion q").textContent = photo.suggestion;
  $("#keywords").hidden = !photo.keywords.length;
  $("#keywords").textContent = `Keywords: ${photo.keywords.join(", ")}`;
  for (const button of ["#similar", "#previous", "#next"]) $(button).hidden = photo.is_dropped;
  $("#undo").hidden = !["accepted", "corrected"].includes(photo.state);
  $("#undo").textContent = photo.state === "accepted" ? "Undo acceptance" : "Undo correction";
  $("#recognised").replaceChildren(...photo.names.map((name, at) => notButton(name, at === 0, sayNot)));
  $("#known-names").replaceChildren(...photo.known_names.map((value) => element("option", { value })));
  const wasOpen = $("#evidence details")?.open;
  $("#evidence").innerHTML = photo.evidence; // escaped by the program's template
  $("#evidence details").open = wasOpen;
  labelButton();
}

function notButton(name, hasKey, sayNot) {
  const button = element("button", { textContent: `Not ${name} `, onclick: () => sayNot(name) });
  if (hasKey) button.append(element("kbd", { textContent: "x" }));
  return button;
}

function labelButton() {
  $("#save span").textContent = isEdited() ? "Save correction" : current.is_dropped ? "Add to the memory" : "Accept";
  $("#save kbd").textContent = isEdited() ? "Enter" : "a";
}

export function editCaption() {
  field.focus();
  field.setSelectionRange(field.value.length, field.value.length);
}

field.oninput = () => {
  if (isEdited()) sessionStorage.setItem(draftKey(), field.value);
  else forgetDraft(current.id);
  labelButton();
};

field.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  field.form.requestSubmit();
};

$("#suggestion button").onclick = () => {
  field.value = current.suggestion;
  field.oninput();
  editCaption();
};
