// The open photo and its fields. They always show that photo's draft, and no answer of the program writes over one.

import { changeDraft, draftOf, hasEdit } from "./drafts.js";
import { $, element, onSubmit, redraw, show, submitOnEnter, withMarks, withPlainBreaks } from "./page.js";
import { known, listed, place } from "./place.js";

const field = $("#caption");
const texts = { name: $("#name-form [name=name]"), kind: $("#name-form [name=kind]"), keyword: $("#keyword-form input") };
const preloaded = new Image();
let isUnfolded = false;
export let current = null;

export function showEditor(sayNot) {
  const open = known.open?.id === place.photo ? known.open : {};
  const before = current;
  current = known.photos.find(({ id }) => id === place.photo) ?? open.photo ?? (before?.id === place.photo ? before : null);
  $("#editor").hidden = !current;
  if (!current) return;
  if (current.id !== before?.id) $("#editor").focus({ preventScroll: true });
  else if (document.activeElement === field && !hasEdit(draftOf(current.id))) current = before; // the text mustn't change under the caret
  showPicture();
  showDraft();
  const at = listed().findIndex(({ id }) => id === current.id);
  show("#file", current.name);
  $("#previous").disabled = at === 0 && !known.start;
  $("#similar").hidden = !known.status?.folder;
  show("#undo", { accepted: "Undo acceptance", corrected: "Undo correction", unwritten: "Undo review" }[current.state]);
  redraw($("#recognised"), current.names, (names) => names.map((name) => element("button", { textContent: `Not ${name}`, onclick: () => sayNot(name) })));
  redraw($("#known-names"), known.status?.names ?? [], (names) => names.map((value) => element("option", { value })));
  showEvidence(open);
  const next = listed()[at + 1];
  if (next && next.id !== preloaded.id) Object.assign(preloaded, { id: next.id, src: `${next.picture}/large` });
}

function showDraft() {
  const draft = draftOf(current.id);
  setValue(field, draft.caption ?? withPlainBreaks(current.caption));
  for (const [part, input] of Object.entries(texts)) setValue(input, draft[part] ?? "");
  showVerdict(draft);
  showKeywords(draft);
}

function setValue(input, value) {
  if (input.value !== value) input.value = value;
}

function showPicture() {
  const src = `${current.picture}/large`;
  // A new element, or the last photo would stay on show until this one has loaded.
  if ($("#picture").getAttribute("src") !== src) $("#picture").replaceWith(element("img", { id: "picture", src }));
  $("#picture").alt = current.caption;
}

export const isCorrected = (draft) => draft.caption !== undefined && draft.caption.trim() !== withPlainBreaks(current.caption).trim();

function showVerdict(draft) {
  const pieces = draft.caption === undefined ? current.pieces : [draft.caption];
  redraw($("#marks"), pieces, () => [...withMarks(pieces), " "]); // it also gives the field its height
  $("#verdict").className = `verdict ${current.level}`;
  $("#verdict").hidden = isCorrected(draft);
  show("#verdict b", `${current.label}:`);
  show("#verdict span", current.reason);
  $("#was").hidden = !isCorrected(draft);
  show("#was q", current.caption);
  $("#suggestion").hidden = [current.caption, field.value].includes(current.suggestion);
  show("#suggestion q", current.suggestion);
  show("#save span", hasEdit(draft) ? "Save" : known.status?.folder ? "Accept" : "Add to the memory");
  $("#cancel").hidden = !hasEdit(draft);
}

const others = (words = [], word) => words.filter((each) => each.toLowerCase() !== word.toLowerCase());

function showKeywords({ caption, added = [], removed = [] }) {
  const isWrittenOut = (word) => caption && current.names.includes(word) && !caption.toLowerCase().includes(word.toLowerCase());
  const kept = [...new Set([...current.keywords.filter((word) => !isWrittenOut(word)), ...added])].filter((word) => !removed.includes(word));
  const offered = [...new Set([...removed, ...current.offered_keywords])].filter((word) => !kept.includes(word));
  const chip = (word, has) =>
    element("button", { type: "button", dir: "auto", className: has ? "" : "offered", textContent: has ? `${word} ×` : `+ ${word}`, ariaLabel: `${has ? "Remove" : "Add"} ${word}`, onclick: () => (setKeyword(word, !has), $("#editor").focus({ preventScroll: true })) });
  $("#keyword-form").hidden = !known.status?.folder;
  redraw($("#keywords"), [kept, offered], () => [...kept.map((word) => chip(word, true)), ...offered.map((word) => chip(word, false))]);
}

function setKeyword(word, isWanted) {
  const { added, removed } = draftOf(current.id);
  const had = others(current.keywords, word).length < current.keywords.length;
  edit({ added: others(added, word).concat(isWanted && !had ? word : []), removed: others(removed, word).concat(!isWanted && had ? word : []) });
}

export function takeTypedKeywords() {
  for (const word of texts.keyword.value.split(/[,;]/)) if (word.trim()) setKeyword(word.trim(), true);
  edit({ keyword: undefined });
}

function showEvidence({ evidence, error }) {
  redraw($("#evidence"), [evidence, error], () => {
    const part = element("div", error ? { className: "verdict doubtful", textContent: error } : { innerHTML: evidence ?? "" }); // escaped by the program's template
    const details = $("details", part);
    if (details) Object.assign(details, { open: isUnfolded, ontoggle: () => (isUnfolded = details.open) });
    return [part];
  });
}

export function edit(changes) {
  changeDraft(current, changes);
  showDraft();
}

field.oninput = () => edit({ caption: field.value === withPlainBreaks(current.caption) ? undefined : field.value });
for (const [part, input] of Object.entries(texts)) input.oninput = () => edit({ [part]: input.value || undefined });
submitOnEnter(field);
onSubmit($("#keyword-form"), () => (texts.keyword.value ? takeTypedKeywords() : $("#caption-form").requestSubmit()));
$("#suggestion button").onclick = () => (edit({ caption: current.suggestion }), field.focus());
