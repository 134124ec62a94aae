// Comments: writing one, and showing each beside its line.
let commentPlace = {};

// On a line, a hunk or a file, whichever `element` is in; else on the whole. A draft outlives a change of place.
function startComment(element) {
  if (!one("#comment")) return;
  const path = element.closest(".file")?.dataset.path, line = +element.closest("[data-line]")?.dataset.line || undefined;
  commentPlace = { path, line };
  one("#comment-place").textContent = path ? `about ${path}${line ? `:${line}` : ""}` : "";
  say("");
  one("#composer").hidden = false;
  one("#comment-text").focus({ preventScroll: true });
}

async function sendComment() {
  const field = one("#comment-text"), text = field.value.trim();
  if (!text || field.readOnly) return;
  field.readOnly = true;
  const { path, line } = commentPlace;
  const message = path ? `About ${JSON.stringify(path)}${line ? `, line ${line}` : ""}: ${text}` : text;
  const isInChat = (await link.tellModel?.(message)) ?? false;
  const isDone = await act({ do: "comment", text, path, line, is_in_chat: isInChat });
  field.readOnly = false;
  if (!isDone && !isInChat) return;
  field.value = "";
  one("#composer").hidden = true;
}

function placeComments() {
  for (const copy of all("#files .remark")) copy.remove();
  for (const comment of all("#comments [data-about]").reverse()) {
    const file = one(`#files .file[data-path="${CSS.escape(comment.dataset.about)}"]`);
    if (!file) continue;
    const copy = comment.cloneNode(true), row = one(`tr[data-line="${+comment.dataset.line}"]`, file);
    copy.removeAttribute("id");
    if (row) {
      const holder = Object.assign(document.createElement("tr"), { className: "remark" });
      Object.assign(holder.insertCell(), { colSpan: all("col", file).length }).append(copy);
      row.after(holder);
    } else {
      copy.classList.add("remark");
      one(".body", file).prepend(copy);
    }
  }
}

Object.assign(actions, { comment: startComment, send: sendComment, cancel: () => (one("#composer").hidden = true) });
keys.c = () => startComment(document.activeElement);
one("#files").addEventListener("click", ({ target }) => target.matches("td.n") && startComment(target));
one("#composer").addEventListener("keydown", (event) => {
  if (event.key === "Escape") actions.cancel();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) sendComment();
});
