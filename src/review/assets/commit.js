
// The form for a commit. The server renders it, and what was typed is kept for as long as no commit comes of it.
const commitDialog = one("#commit");
let commitDraft, commitSeen;

actions["commit-form"] = async () => {
  // The commit is refused if the agent has worked on since the person last saw the page.
  commitSeen = seen.newest;
  commitDialog.replaceChildren(parse((await look({ show: "commit_form" })).html));
  if (commitDraft) [one("#commit-message").value, one("#commit-branch").value] = commitDraft;
  say("");
  commitDialog.showModal();
};

actions["commit-cancel"] = () => commitDialog.close();

actions.commit = async () => {
  if (document.body.hasAttribute("aria-busy")) return;
  const [message, branch] = (commitDraft = [one("#commit-message").value, one("#commit-branch").value]);
  one("[data-do=commit]").textContent = "Committing…";
  await act({ do: "commit", message, branch, newest: commitSeen });
  if (!one("#toast .failed")) commitDraft = null;
  commitDialog.close();
};

commitDialog.addEventListener("keydown", (event) => {
  event.stopPropagation();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target.matches("input"))) {
    event.preventDefault();
    actions.commit();
  }
});
