// The copy buttons and the filters. The listeners are the document's, so they outlast a refresh.

const COPIED_MS = 1500;

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.dataset.copied = "";
  setTimeout(() => delete target.dataset.copied, COPIED_MS);
});

// Back must show the filters of the page that it returns to, not those with which it was left.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.forms) form.reset();
});
