// Applies the chosen theme before the page is drawn, and makes #theme switch it. With no choice, the system's holds.
{
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = "";
  const apply = () => {
    root.dataset.theme = chosen || (system.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  try {
    chosen = localStorage.getItem("theme") ?? "";
  } catch {
    // Storage is forbidden, so a choice lasts for this page.
  }
  system.addEventListener("change", apply);
  addEventListener("click", (event) => {
    if (event.target instanceof Element && event.target.id === "theme") {
      chosen = root.dataset.theme === "dark" ? "light" : "dark";
      apply();
      localStorage.setItem("theme", chosen);
    }
  });
  apply();
}
