// What all parts of the page share: finding elements, asking the program, and the notice at the bottom.

export const $ = (selector, within = document) => within.querySelector(selector);
export const copyOf = (template) => $(`#${template}`).content.firstElementChild.cloneNode(true);
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

export function onSubmit(form, handle) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const focused = document.activeElement;
    focused.blur(); // so that the keys work again
    if (!(await handle(form.elements))) focused.focus();
  };
}

// A photo that isn't in this folder has no id, and so no picture.
export function showThumbnail(image, id) {
  if (id) image.src = `photos/${id}/small`;
  else image.remove();
}

export async function ask(route, body = {}) {
  const isFile = body instanceof File;
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The page can't reach neighbourcap. Start the demo command again. What you typed is kept.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.message ?? `neighbourcap failed (${response.status}). Its terminal says why.`);
  return answer;
}

export function notify(text = "", { isError = false, canUndo = false } = {}) {
  $("#notice-text").textContent = text;
  $("#notice").classList.toggle("error", isError);
  $("#undo-last").hidden = !canUndo;
}

let isBusy = false;

// Says whether the action succeeded. A key that is pressed meanwhile is dropped, so that it can't accept a photo that nobody has seen.
export async function act(waiting, action) {
  if (isBusy) return false;
  notify();
  document.body.classList.toggle("busy", (isBusy = true));
  const timer = setTimeout(() => $("#notice-text").textContent || notify(waiting), 300);
  try {
    const done = await action();
    notify(done?.message, { canUndo: Boolean(done?.undo) });
    return true;
  } catch (error) {
    notify(error.message, { isError: true });
    return false;
  } finally {
    clearTimeout(timer);
    document.body.classList.toggle("busy", (isBusy = false));
  }
}

const history = [];

// An edit's answer holds the token that takes it back.
export async function edit(route, body) {
  const answer = await ask(route, body);
  if (answer.undo) history.push({ token: answer.undo, photo: body.photo });
  return answer;
}

export async function undoLast() {
  if (!history.length) return { message: "Nothing to undo here. Earlier changes are under “Done” and “Corrections and names”." };
  const { token, photo } = history.pop();
  return { message: (await ask("take_back", { token })).message, photo };
}
