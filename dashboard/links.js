if (!window.followsPageLinks) {
  window.followsPageLinks = true;
  let changed = null; // the select box that had the focus, until the server has drawn it anew

  // A plain link would load the whole app again. Streamlit follows the browser's history, so step through that instead.
  const go = (address) => {
    history.pushState({}, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
  };

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-page]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
    document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
  });

  document.addEventListener("change", ({ target: box }) => {
    const { parameter, resets, adds } = box.dataset;
    if (!parameter) return;
    const address = new URL(location.href);
    for (const name of resets.split(" ")) address.searchParams.delete(name);
    if (box.value) address.searchParams[adds ? "append" : "set"](parameter, box.value);
    else address.searchParams.delete(parameter);
    changed = box;
    go(address);
  });

  // In a closed box each key changes the value, which would add every name that it passes. Open the list instead.
  document.addEventListener("keydown", (event) => {
    const moves = /^(Arrow.*|Page.*|Home|End|\S)$/.test(event.key) && !(event.ctrlKey || event.metaKey || event.altKey);
    if (!moves || !event.target.dataset?.adds) return;
    event.preventDefault();
    event.target.showPicker();
  });

  document.addEventListener("click", async ({ target: button }) => {
    if (!button.dataset?.copies) return;
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.classList.add("done");
    setTimeout(() => button.classList.remove("done"), 1500);
  });

  // After Back the server may send the very page that it sent last, which leaves a box as the user set it.
  addEventListener("popstate", (event) => {
    if (!event.isTrusted) return;
    for (const option of document.querySelectorAll("select[data-parameter] option[selected]")) option.selected = true;
  });

  new MutationObserver(() => {
    if (!changed || changed.isConnected) return;
    const box = document.querySelector(`select[data-parameter="${changed.dataset.parameter}"]`);
    if (document.activeElement === document.body) box?.focus();
    changed = null;
  }).observe(document.body, { childList: true, subtree: true });

  document.addEventListener("click", (event) => {
    const start = event.target.closest("[data-plays-from]")?.dataset.playsFrom;
    const audio = document.querySelector("audio");
    if (start === undefined || !audio) return;
    audio.currentTime = Number(start);
    audio.play();
  });
}
