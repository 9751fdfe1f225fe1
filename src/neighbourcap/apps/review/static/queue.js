// The list beside the open photo: one page of a view, or the results of a search.

import { $, ask, copyOf, counted, element, showThumbnail } from "./page.js";

const TITLES = { todo: "Most doubtful first", done: "Latest first" };
export const queue = { view: "todo", start: 0, found: [], title: "", photos: [], total: 0, size: 0, status: {} };
let asked = 0;

export async function loadQueue() {
  const turn = ++asked;
  const view = queue.view === "changes" ? "done" : queue.view;
  const answer = await ask("list", { view, start: queue.start, found: queue.found });
  if (turn === asked) Object.assign(queue, answer); // a slow poll mustn't bring back the view that was left
}

export function showQueue(currentId, open) {
  const { view, start, total, photos, status } = queue;
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === view;
  $("[data-view=todo]").textContent = status.has_folder ? `To review (${status.todo.toLocaleString("en")})` : "Photos";
  $("[data-view=done]").textContent = `Done (${status.done.toLocaleString("en")})`;
  $("#search").hidden = $("[data-view=done]").hidden = !status.has_folder;
  $("#drop").hidden = status.has_folder;
  $("#destination").textContent = status.destination;
  $("#queue").hidden = !status.has_folder && !total;
  $("#queue-title").textContent = status.has_folder ? (TITLES[view] ?? queue.title) : "Dropped photos";
  $("#progress").textContent = status.progress;
  $("#pages").hidden = total <= queue.size;
  $("#pages span").textContent = `${start + 1} to ${start + photos.length} of ${total.toLocaleString("en")}`;
  $("#earlier").disabled = start === 0;
  $("#later").disabled = start + photos.length >= total;
  $("#skipped").hidden = !status.skipped;
  $("#skipped summary").textContent = `${counted(status.skipped, "file")} couldn't be read`;
  $("#skipped ul").replaceChildren(...status.problems.map((textContent) => element("li", { textContent })));
  showCards(currentId, open);
}

// Cards are kept, so that a poll neither reloads their pictures nor takes the focus from one.
function showCards(currentId, open) {
  const list = $("#list");
  const kept = new Map([...list.children].map((card) => [card.dataset.id, card]));
  queue.photos.forEach((photo, at) => {
    const card = kept.get(photo.id) ?? newCard(photo.id, open);
    $(".verdict", card).className = `verdict ${photo.level}`;
    $(".text", card).textContent = photo.caption;
    $("small", card).textContent = `${photo.label} · ${photo.name}`;
    $("button", card).ariaCurrent = photo.id === currentId;
    if (list.children[at] !== card) list.insertBefore(card, list.children[at] ?? null);
  });
  while (list.children.length > queue.photos.length) list.lastChild.remove();
}

function newCard(id, open) {
  const card = copyOf("card");
  card.dataset.id = id;
  showThumbnail($("img", card), id);
  $("button", card).onclick = () => open(id);
  return card;
}

export function scrollToCurrent() {
  const card = $("#list [aria-current=true]");
  if (card) $("#list").scrollTop = card.offsetTop - $("#list").clientHeight / 2;
}

// The photo `step` places from `id`, on the next page if need be. A photo that has left the list leads to its top.
export async function photoBeside(id, step) {
  const at = queue.photos.findIndex((photo) => photo.id === id);
  if (at < 0) return queue.photos[0];
  const place = queue.start + at + step;
  if (queue.photos[at + step] || place < 0 || place >= queue.total) return queue.photos[at + step];
  queue.start = Math.max(0, queue.start + step * queue.size);
  await loadQueue();
  return queue.photos[place - queue.start];
}
