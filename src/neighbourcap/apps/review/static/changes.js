// The list of all names and corrections.

import { $, act, ask, copyOf, edit, onSubmit, showThumbnail } from "./page.js";

const STEP = 50;
let limit = STEP;

export async function showChanges(refresh) {
  const { names, corrections, total } = await ask("changes", { limit });
  const change = (route, body) =>
    act("Saving…", async () => {
      const answer = await edit(route, body);
      await refresh();
      return answer;
    });
  const unsaved = [...$("#changes").querySelectorAll("input")].filter((input) => input.value !== input.defaultValue);
  $("#names").replaceChildren(...names.map((name) => nameRow(name, change)));
  $("#corrections").replaceChildren(...corrections.map((correction) => correctionRow(correction, change)));
  for (const old of unsaved) {
    const input = document.getElementById(old.id);
    if (input?.defaultValue === old.defaultValue) input.value = old.value;
  }
  $("#more-corrections").hidden = corrections.length >= total;
  $("#more-corrections").onclick = () => act("Loading…", () => ((limit += STEP), refresh()));
}

function fill(row, name, key, defaultValue) {
  Object.assign($(`input[name=${name}]`, row), { id: `${name}:${key}`, defaultValue });
}

function correctionRow({ key, name, caption, photo }, change) {
  const row = copyOf("correction");
  showThumbnail($("img", row), photo);
  $(".file", row).textContent = name;
  fill(row, "caption", key, caption);
  onSubmit($("form", row), (fields) => change("change_correction", { key, caption: fields.caption.value }));
  $(".remove", row).onclick = () => change("undo_correction", { key });
  return row;
}

function nameRow({ name, kind, examples }, change) {
  const row = copyOf("name");
  fill(row, "name", name, name);
  fill(row, "kind", name, kind ?? "");
  onSubmit($("form", row), (fields) => change("change_name", { name, new_name: fields.name.value, kind: fields.kind.value }));
  $(".remove", row).onclick = () => confirm(`Forget ${name} and all that was taught for it?`) && change("remove_name", { name });
  for (const { file, digest, photo, shows } of examples) {
    const example = copyOf("example");
    showThumbnail($("img", example), photo);
    $("b", example).textContent = shows ? name : `Not ${name}`;
    $("small", example).textContent = file;
    const isLast = shows && examples.filter((each) => each.shows).length === 1;
    $("button", example).onclick = isLast ? $(".remove", row).onclick : () => change("forget_example", { name, digest });
    $(".examples", row).append(example);
  }
  return row;
}
