// What was typed for each photo and isn't saved yet. It outlasts a reload, and remembers which version it began from.

export const NO_EDIT = { caption: undefined, added: undefined, removed: undefined, keyword: undefined };
const isEmpty = (value) => value === undefined || (Array.isArray(value) && !value.length);

export const draftOf = (id) => JSON.parse(sessionStorage.getItem(`draft-${id}`)) ?? {};
export const hasDraft = (id) => sessionStorage.getItem(`draft-${id}`) !== null;
export const hasDrafts = () => Object.keys(sessionStorage).some((key) => key.startsWith("draft-"));
export const editIn = ({ caption, added, removed, keyword }) => ({ caption, added, removed, keyword });
export const hasEdit = (draft) => !Object.values(editIn(draft)).every(isEmpty);

export function changeDraft(photo, changes) {
  const draft = { version: photo.version, ...draftOf(photo.id), ...changes };
  const parts = Object.entries(draft).filter(([part, value]) => !isEmpty(value) && (part !== "version" || hasEdit(draft)));
  if (parts.length) sessionStorage.setItem(`draft-${photo.id}`, JSON.stringify(Object.fromEntries(parts)));
  else sessionStorage.removeItem(`draft-${photo.id}`);
}
