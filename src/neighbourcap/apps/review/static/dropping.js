// Photos and folders that are dropped on a page which has no folder of its own.

import { act, inParts, showError } from "./actions.js";
import { $, ask, counted } from "./page.js";
import { go, known, refresh } from "./place.js";

const MOST_BYTES = 1e9; // as in web.py, whose refusal a browser doesn't read while it is still sending
const called = (method) => new Promise(method);

// A folder's other files are passed over, as the command does.
async function filesIn(entry, isInside = false) {
  if (isInside && entry.name.startsWith(".")) return [];
  if (entry.isFile) return !isInside || known.status.suffixes.some((suffix) => entry.name.toLowerCase().endsWith(suffix)) ? [await called(entry.file.bind(entry))] : [];
  const [reader, files] = [entry.createReader(), []];
  for (let entries; (entries = await called(reader.readEntries.bind(reader))).length; ) {
    for (const each of entries) files.push(...(await filesIn(each, true)));
  }
  return files;
}

const drop = (found) =>
  act("Reading…", async () => {
    if (known.status.folder) throw new Error(`This page shows “${known.status.folder}”. To drop other photos, start the demo without a folder.`);
    const [files, photos, problems] = [await found(), [], []];
    if (!files.length) throw new Error("Found no photos in what you dropped.");
    go({ view: "todo" });
    await inParts("Reading", files, 1, async ([file]) => {
      try {
        if (file.size > MOST_BYTES) throw new Error(`${file.name} is larger than the limit of 1 GB.`);
        photos.push((await ask(`drop?name=${encodeURIComponent(file.name)}`, file)).photo);
        refresh();
      } catch (error) {
        problems.push(error.message);
      }
    });
    if (problems.length) showError([...problems.slice(0, 3), ...(problems.length > 3 ? [`In all, ${counted(problems.length, "file")} couldn't be read.`] : [])].join(" "));
    if (files.length === 1 && photos.length) go({ photo: photos[0] });
    return { message: files.length > 1 ? `Read ${counted(photos.length, "photo")}.` : "" };
  });

$("#drop input").onchange = ({ target }) => {
  const files = [...target.files];
  target.value = "";
  if (files.length) drop(() => files);
};
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  // A browser takes the items away when this function returns. A picture from another page has no entry.
  const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
  if (!dropped.length) return;
  event.preventDefault();
  drop(async () => (await Promise.all(dropped.map((each) => (each instanceof File ? each : filesIn(each))))).flat());
});
