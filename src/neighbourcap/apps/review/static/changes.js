// The list of all names and corrections. A row that is being edited is left alone, and saves against what it showed.

import { act } from "./actions.js";
import { askAbout } from "./finding.js";
import { $, ask, copyOf, onSubmit, redraw, showRows, showThumbnail, submitOnEnter, withPlainBreaks } from "./page.js";
import { hooks, known, refresh } from "./place.js";

const change = (route, body) => act("Saving…", () => ask(route, body));
const fieldsOf = (row) => [...row.querySelectorAll("input, textarea")];
export const hasEditedRows = () => Boolean($("#changes .edited"));

export function showChanges() {
  const { names, corrections, total } = known.changes;
  showRows($("#names"), names, (each) => each.name, nameRow, fillName);
  showRows($("#corrections"), corrections, (each) => each.key, correctionRow, fillCorrection);
  $("#more-corrections").hidden = corrections.length >= total;
}

function editableRow(template, route, request) {
  const row = copyOf(template);
  const form = $("form", row);
  const mark = () => row.classList.toggle("edited", fieldsOf(row).some((field) => field.value !== withPlainBreaks(field.defaultValue)));
  Object.assign(row, { mark, oninput: mark });
  form.onreset = () => (row.classList.remove("edited"), refresh());
  form.addEventListener("keydown", (event) => event.key === "Escape" && form.reset());
  onSubmit(form, (fields) => {
    const body = request(fields, row.shown);
    const catchUp = () => refresh().then(() => ((row.takesNews = true), showChanges())); // A refusal has told the person the news.
    act("Saving…", () => ask(route, body).finally(catchUp));
  });
  return row;
}

function fillFields(row, item) {
  const isEdited = row.classList.contains("edited");
  if (isEdited && !row.takesNews) return;
  Object.assign(row, { shown: item, takesNews: false });
  for (const field of fieldsOf(row).filter((each) => each.defaultValue !== item[each.name])) {
    const { value } = field;
    const wasEdited = value !== withPlainBreaks(field.defaultValue) && value.trim() !== item[field.name];
    Object.assign(field, { defaultValue: item[field.name], value: wasEdited ? value : item[field.name] });
  }
  row.mark();
}

function correctionRow({ key }) {
  const row = editableRow("correction", "change_correction", ({ caption }, shown) => ({ key, caption: caption.value, shown: shown.caption }));
  submitOnEnter($("textarea", row));
  $(".remove", row).onclick = () => change("undo_correction", { key, shown: row.shown.caption });
  return row;
}

function fillCorrection(row, correction) {
  showThumbnail($("img", row), correction.picture);
  $(".file", row).textContent = correction.name;
  fillFields(row, correction);
}

function nameRow({ name }) {
  const row = editableRow("name", "change_name", (fields, shown) => ({ name, new_name: fields.name.value, kind: fields.kind.value, shown: shown.kind }));
  Object.assign($(".ask", row), { textContent: `Is this ${name}?`, hidden: !known.status.folder, onclick: () => askAbout(name) });
  $(".remove", row).onclick = () => confirm(`Forget ${name} and all that was taught for it?`) && change("remove_name", { name });
  return row;
}

function fillName(row, taught) {
  const { name, examples } = taught;
  fillFields(row, taught);
  redraw($(".examples", row), examples, () =>
    examples.map(({ file, digest, picture, shows }) => {
      const example = copyOf("example");
      showThumbnail($("img", example), picture);
      $("b", example).textContent = shows ? name : `Not ${name}`;
      $("small", example).textContent = file;
      const isLast = shows && examples.filter((each) => each.shows).length === 1;
      $("button", example).onclick = isLast ? $(".remove", row).onclick : () => change("forget_example", { name, digest });
      return example;
    }),
  );
}

$("#more-corrections").onclick = () => ((hooks.corrections += 50), refresh());
