// Photos that are dropped, pasted or picked, each as { file, path }.
import { byId, config, counted, notify, setFlag } from "app/dom.js";

export function acceptPhotos(onPhotos) {
  function take(found) {
    const visible = found.filter(({ path }) => !/(^|\/)(\.|__MACOSX)/.test(path));
    const photos = visible.filter(({ path }) =>
      config.served.suffixes.some((end) => path.toLowerCase().endsWith(end)),
    );
    if (photos.length < visible.length)
      notify(
        `Skipped ${counted(visible.length - photos.length, "file")} of other kinds than photos.`,
      );
    if (photos.length) onPhotos(photos.sort((a, b) => a.path.localeCompare(b.path)));
  }
  const listed = (files) =>
    [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

  for (const id of ["photo-files", "folder-files"]) {
    byId(id).onchange = ({ target }) => {
      take(listed(target.files));
      target.value = "";
    };
  }
  byId("add").onclick = byId("pick-photos").onclick = () => byId("photo-files").click();
  byId("pick-folder").onclick = () => byId("folder-files").click();
  document.onpaste = (event) => take(listed(event.clipboardData.files));
  document.ondragover = (event) => {
    event.preventDefault();
    setFlag("dropping", true);
  };
  document.ondragleave = (event) => event.relatedTarget || setFlag("dropping", false);
  document.ondrop = async (event) => {
    event.preventDefault();
    setFlag("dropping", false);
    const entries = [...event.dataTransfer.items]
      .map((item) => item.webkitGetAsEntry())
      .filter(Boolean);
    take(
      entries.length
        ? (await Promise.all(entries.map(filesBelow))).flat()
        : listed(event.dataTransfer.files),
    );
  };
}

async function filesBelow(entry) {
  if (entry.isFile) {
    return [
      {
        file: await new Promise((ok, fail) => entry.file(ok, fail)),
        path: entry.fullPath.slice(1),
      },
    ];
  }
  const reader = entry.createReader();
  const children = [];
  // A folder is listed a hundred entries at a time.
  for (;;) {
    const some = await new Promise((ok, fail) => reader.readEntries(ok, fail));
    if (!some.length) return (await Promise.all(children.map(filesBelow))).flat();
    children.push(...some);
  }
}
