/* Sends dropped or picked files under their relative paths; server/uploads.py receives them. */
(() => {
  async function walk(entry) {
    if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))]];
    const reader = entry.createReader();
    const found = [];
    // A reader gives a folder's entries a hundred at a time.
    for (;;) {
      const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
      if (!some.length) return found;
      for (const child of some) found.push(...(await walk(child)));
    }
  }

  function post(view, files, onProgress) {
    const form = new FormData();
    for (const [name, file] of files) form.append(encodeURIComponent(name), file, "file");
    return new Promise((resolve) => {
      const request = new XMLHttpRequest();
      request.open("POST", `rollscope/upload?${view}`);
      request.responseType = "json";
      request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
      const broken = "The upload broke off. Check the connection, and that the files are not being written.";
      request.onloadend = () => resolve(request.response?.problems ? request.response : { problems: [request.response?.detail ?? broken] });
      request.send(form);
    });
  }

  async function send(zone, files) {
    rollscope.clearProblems();
    if (!files.length) return rollscope.toast("That folder is empty. Drop the folder that training wrote to.", "bad");
    const view = new URLSearchParams(rollscope.lastPlaces.get("checkpoints"));
    view.set("attach", zone.dataset.drop);
    const status = zone.appendChild(Object.assign(document.createElement("p"), { className: "hint working wide", role: "status" }));
    status.textContent = "Uploading…";
    const reply = await post(view, files, (share) => { status.textContent = share < 1 ? `Uploading… ${Math.round(100 * share)}%` : "Reading…"; });
    await rollscope.panels.get("checkpoints").follow(reply);
    status.remove();
  }

  // A drop anywhere on the page counts: otherwise the browser would leave it to show the file.
  const zoneOf = ({ target }) => target.closest?.("[data-drop]") ?? document.querySelector("[data-drop]");
  const carriesFiles = (event) => event.dataTransfer?.types.includes("Files");
  const calm = () => document.querySelectorAll(".drop.over").forEach((zone) => zone.classList.remove("over"));

  document.addEventListener("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    calm();
    zoneOf(event)?.classList.add("over");
  });
  document.addEventListener("dragleave", calm);
  document.addEventListener("drop", async (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    calm();
    const zone = zoneOf(event);
    if (!zone) return rollscope.toast("Open the Checkpoints tab, and drop the files there.", "bad");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const sources = items.map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    const found = await Promise.all(sources.map((source) => (source instanceof File ? [[source.name, source]] : walk(source))));
    send(zone, found.flat());
  });
  // On each input itself, since its section may be drawn anew while the file dialog is open.
  rollscope.watchPickers = (root) => root.querySelectorAll("[data-pick]").forEach((input) => input.addEventListener("change", () => {
    const files = [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);
    input.value = "";
    send(input.closest("[data-drop]"), files);
  }));
})();
