// Searches, and the photos to ask "Is this Rex?" about.

import { act, goUnlessTyping } from "./actions.js";
import { $, ask, onSubmit } from "./page.js";

export const search = (route, body, title, note = "") =>
  act(`Searching… ${note}`, async () => goUnlessTyping({ view: "found", title, ...(await ask(route, body)) }));

export async function nextQuestion(name, options) {
  return goUnlessTyping({ view: "question", title: `Is this ${name}?`, name, ...(await ask("ask_about", { name })) }, options);
}

export const askAbout = (name) => act("Looking…", () => nextQuestion(name));

onSubmit($("#search"), ({ query }) => {
  query.blur(); // which takes a phone's keyboard off the results
  search("search", { query: query.value }, `Search for “${query.value}”`, "The first search takes longer, since it loads the model that reads text, and downloads that once.");
});
