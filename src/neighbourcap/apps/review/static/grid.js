// A page of photos, of which many can be selected and dealt with at once.

import { act, inParts, showError } from "./actions.js";
import { hasDraft } from "./drafts.js";
import { askAbout, nextQuestion } from "./finding.js";
import { $, ask, copyOf, counted, element, number, redraw, show, showRows, showThumbnail, withMarks } from "./page.js";
import { go, known, listKey, listed, place } from "./place.js";

const AT_ONCE = 25;
const LABELS = ["Doubtful", "Worth a check", "Probably true", "Not checked", "Taught", "Not written yet", "Has a caption"];
const selected = new Map(); // each photo as it was shown last
let selectedIn = "";
let lastClicked = null;

export const isGridInUse = () => selected.size > 0 || scrollY > 0 || $("#list").matches(":hover, :focus-within");

export function showGrid() {
  const { status, start, total } = known;
  const [photos, isQuestion, isStart] = [listed(), place.view === "question", place.view === "todo"];
  if (selectedIn !== listKey()) {
    selectedIn = listKey();
    selected.clear();
    for (const id of place.chosen) selected.set(id, null);
  }
  for (const photo of photos) if (selected.has(photo.id)) selected.set(photo.id, photo);
  showWelcome(status, isStart && !start, photos);
  show("#title", place.title);
  show("#hint", place.hint);
  show("#empty", known.isLoaded && !photos.length && whyEmpty(status));
  $("#list").className = isQuestion ? "question" : "";
  showRows($("#list"), photos, (photo) => photo.id, newCard, fillCard);
  showTools(photos, isQuestion);
  $("#pages").hidden = !known.isLoaded || total <= known.size;
  show("#pages span", `${number(start + 1)} to ${number(start + photos.length)} of ${number(total)}`);
  $("#earlier").disabled = start === 0;
  $("#later").disabled = start + known.size >= total;
  $("#skipped").hidden = !status.skipped || !isStart;
  show("#skipped summary", `${counted(status.skipped, "file")} couldn't be read`);
  redraw($("#skipped ul"), status.problems, (problems) => problems.map((textContent) => element("li", { textContent })));
}

function showWelcome(status, isShown, photos) {
  $("#welcome").hidden = !isShown;
  show("#purpose", status.folder ? `A model writes a caption for each photo in “${status.folder}”.` : "A model writes a caption for each photo that you give it.");
  show("#about-files", status.files);
  $("#drop").hidden = Boolean(status.folder);
  $("#begin").hidden = !photos.length;
  const question = (name) => element("button", { textContent: `Is this ${name}?`, onclick: () => askAbout(name) });
  redraw($("#questions"), status.folder ? status.names.slice(-6) : [], (names) => names.map(question));
}

function whyEmpty({ folder, todo, done, unread }) {
  if (place.view === "done") return "No photo has been reviewed yet.";
  if (place.view === "question") return `No photo is left to ask about ${place.name}.`;
  if (place.view !== "todo" || !folder || unread) return "";
  if (todo) return place.label && `No photo is “${place.label}” any more.`;
  return done ? "Every photo has been reviewed." : "No photo could be read.";
}

function showTools(photos, isQuestion) {
  const { labels } = known.status;
  const choices = LABELS.filter((label) => labels[label] || label === place.label).map((label) => [label, `${label} (${number(labels[label] ?? 0)})`]);
  if (document.activeElement !== $("#label")) redraw($("#label"), choices, () => [new Option("Most doubtful first", ""), ...choices.map(([label, text]) => new Option(text, label))]);
  Object.assign($("#label"), { value: place.label, hidden: place.view !== "todo" || !known.status.folder || selected.size > 0 });
  $("#tools").hidden = !photos.length && !place.label;
  const isPageSelected = photos.every(({ id }) => selected.has(id));
  show("#select-page", !isPageSelected && !(isQuestion && selected.size) && (known.total > photos.length ? `Select these ${photos.length}` : "Select all"));
  show("#select-all", isPageSelected && selected.size < known.total && `Select all ${number(known.total)}`);
  $("#select-none").hidden = !selected.size;
  const yes = photos.filter(({ id }) => selected.has(id)).length;
  const doing = place.view === "done" ? `Undo ${counted(selected.size, "review")}` : `Accept ${counted(selected.size, "caption")}`;
  show("#apply", isQuestion ? `Save: ${yes} yes, ${photos.length - yes} no` : selected.size && doing);
}

function newCard({ id }) {
  const card = Object.assign(copyOf("card"), { id });
  $("input", card).onclick = (event) => toggle(id, event.shiftKey);
  $("button", card).onclick = (event) => (selected.size || place.view === "question" ? toggle(id, event.shiftKey) : go({ photo: id }));
  return card;
}

function fillCard(card, photo) {
  const isQuestion = place.view === "question";
  showThumbnail($("img", card), photo.picture);
  $(".verdict", card).className = `verdict ${photo.level}`;
  redraw($(".text", card), isQuestion ? [`${selected.has(photo.id) ? "" : "Not "}${place.name}`] : photo.pieces, withMarks);
  const note = isQuestion ? photo.name : `${hasDraft(photo.id) ? "Unsaved edit" : photo.label} · ${photo.name}`;
  redraw($("small", card), note, (text) => [text]);
  Object.assign($("input", card), { checked: selected.has(photo.id), ariaLabel: `Select ${photo.name}` });
}

function toggle(id, isRange) {
  const [photos, isWanted] = [listed(), !selected.has(id)];
  const [at, from] = [id, lastClicked].map((each) => photos.findIndex((photo) => photo.id === each));
  const other = isRange && from >= 0 ? from : at;
  for (const photo of photos.slice(Math.min(at, other), Math.max(at, other) + 1)) isWanted ? selected.set(photo.id, photo) : selected.delete(photo.id);
  lastClicked = id;
  showGrid();
}

function select(photos) {
  for (const photo of photos) selected.set(photo.id, photo);
  showGrid();
}

function applyToSelected() {
  const isUndo = place.view === "done";
  const [route, doing, did] = isUndo ? ["undo_many", "Undoing", "Undid the reviews of"] : ["accept_many", "Accepting", "Accepted the captions of"];
  const all = [...selected.values()];
  if (all.length > known.size && !confirm(`${$("#apply").textContent}? That includes photos which aren't on this page.`)) return;
  const photos = all.filter(({ id }) => !hasDraft(id)).map(({ id, version, caption }) => ({ id, version, caption }));
  const left = all.filter(({ id }) => hasDraft(id)).map(({ name = "A photo" }) => `${name} has an unsaved edit.`);
  selected.clear();
  showGrid();
  act(`${doing}…`, async () => {
    let count = 0;
    const undo = [];
    await inParts(doing, photos, AT_ONCE, async (part) => {
      const answer = await ask(route, { photos: part });
      count += part.length - answer.left.length;
      left.push(...answer.left);
      undo.push(answer.undo);
    }).catch((error) => showError(error.message, null, "stopped"));
    if (left.length) showError(`Left out: ${counted(left.length, "photo")}. ${left.slice(0, 2).join(" ")}`);
    return { message: `${did} ${counted(count, "photo")}.`, undo: count ? undo : [] };
  });
}

function answer() {
  const [{ name }, ids, asked] = [place, listed().map(({ id }) => id), listKey()];
  const [yes, no] = [ids.filter((id) => selected.has(id)), ids.filter((id) => !selected.has(id))];
  $("#apply").disabled = true;
  act("Learning…", async () => {
    const done = await ask("answer_about", { name, yes, no });
    if (listKey() === asked) await nextQuestion(name, { isStep: true });
    return done;
  }).then(() => ($("#apply").disabled = false));
}

$("#apply").onclick = () => (place.view === "question" ? answer() : applyToSelected());
$("#select-page").onclick = () => select(listed());
$("#select-all").onclick = () =>
  act("Selecting…", async () => {
    const asked = listKey();
    const photos = await ask("list_all", place);
    if (asked === listKey()) select(photos);
  });
$("#select-none").onclick = () => (selected.clear(), showGrid());
$("#label").onchange = ({ target }) => (target.blur(), go({ label: target.value, start: 0 }));
$("#begin").onclick = () => go({ photo: listed()[0].id });
$("#earlier").onclick = () => go({ start: Math.max(0, known.start - known.size) });
$("#later").onclick = () => go({ start: known.start + known.size });
