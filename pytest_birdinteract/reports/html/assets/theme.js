// The reader's choice of light or dark. A browser may deny a page its storage, and then the choice is not kept.
const THEME_KEY = "birdi-theme";
const root = document.documentElement;

try {
  if (localStorage[THEME_KEY]) root.dataset.theme = localStorage[THEME_KEY];
} catch {}

document.getElementById("theme").addEventListener("click", () => {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  try {
    localStorage[THEME_KEY] = root.dataset.theme;
  } catch {}
});
