/* Sends dropped or picked files under their relative paths; uploads.py receives them. */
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

  function put(id, files, onProgress) {
    const names = JSON.stringify(files.map(([name, file]) => [name, file.size]));
    return new Promise((resolve) => {
      const request = new XMLHttpRequest();
      request.open("PUT", `rollscope/upload/${id}`);
      request.responseType = "json";
      request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
      const broken = "The upload broke off. Check the connection, and that the files are not being written.";
      request.onload = () => resolve(request.status === 200 ? null : request.response?.problem ?? broken);
      request.onerror = () => resolve(broken);
      request.send(new Blob([names, "\n", ...files.map(([, file]) => file)]));
    });
  }

  async function send(zone, files) {
    rollscope.clearProblems();
    if (!files.length) return rollscope.toast("That folder is empty. Drop the folder that training wrote to.", "bad");
    const id = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
    const panel = rollscope.panelOf(zone);
    const status = zone.appendChild(Object.assign(document.createElement("p"), { className: "hint working wide", role: "status" }));
    status.textContent = "Uploading…";
    const problem = await put(id, files, (share) => { status.textContent = `Uploading… ${Math.round(100 * share)}%`; });
    status.textContent = "Reading…";
    if (problem) rollscope.toast(problem, "bad");
    else await panel.act("upload", { upload: id, ...JSON.parse(zone.dataset.drop) });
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
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("[data-pick]")) return;
    const files = [...target.files].map((file) => [file.webkitRelativePath || file.name, file]);
    target.value = "";
    send(target.closest("[data-drop]"), files);
  });
})();
