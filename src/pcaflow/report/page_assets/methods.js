// Copy the methods paragraph and its references as plain text.
document.getElementById("copy-methods").addEventListener("click", async () => {
  const container = document.getElementById("methods-text");
  const status = document.getElementById("copy-methods-status");
  const text = [...container.querySelectorAll("p, li")].map((element) => element.textContent).join("\n\n");
  try {
    await navigator.clipboard.writeText(text);
    status.textContent = "Copied.";
  } catch {
    // The clipboard API is unavailable over plain HTTP, and in some embedded viewers.
    getSelection().selectAllChildren(container);
    status.textContent = "The browser blocked the clipboard. The text is selected, so copy it with the keyboard.";
  }
});
