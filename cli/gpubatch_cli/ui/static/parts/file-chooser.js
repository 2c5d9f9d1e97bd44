// Under an input's field: the buttons that choose a file or a folder, or how its upload is going.

import { h } from "../lib/dom.js";
import { bytes, counted } from "../lib/format.js";
import { meter } from "./basics.js";

/** `choose` is given the files. `upload` is the field's latest, if it has one. */
export function fileChooser(label, upload, choose) {
  if (upload?.busy) return progress(label, upload);
  const chosen = (event) => {
    const files = [...event.target.files];
    event.target.value = ""; // or choosing the same file again would be no change
    if (files.length) choose(files);
  };
  const picker = (kind) => [
    h("button", { type: "button", onclick: (event) => event.target.nextSibling.click() }, `Choose a ${kind}`),
    h("input", { type: "file", hidden: true, webkitdirectory: kind === "folder", onchange: chosen }),
  ];
  return h(
    "div.actions.chooser",
    { role: "group", "aria-label": `Upload for ${label}` },
    picker("file"),
    picker("folder"),
    upload?.uri && h("span.muted", { role: "status" }, summary(upload)),
    upload?.problem && h("p.error", { role: "alert" }, failure(upload)),
  );
}

function summary({ name, count, size, leftOut }) {
  const skipped = leftOut ? ` Left out ${counted(leftOut, "private file")} (.env, .git and the like).` : "";
  return `Uploaded ${name}: ${counted(count, "file")}, ${bytes(size)}.${skipped}`;
}

function failure({ name, problem }) {
  const [error] = problem.errors ?? [];
  return `${name} was not uploaded. ${error ? `It ${error.message}.` : `${problem.message} ${problem.fix ?? ""}`}`;
}

function progress(label, upload) {
  const share = upload.done / (upload.size || 1);
  return h(
    "div.uploading",
    h(
      "div.progress",
      { role: "progressbar", "aria-label": `Upload for ${label}`, "aria-valuenow": Math.round(share * 100) },
      h("span.muted", `${upload.step} ${upload.name}: ${bytes(upload.done)} of ${bytes(upload.size)}`),
      meter(["accent", share]),
    ),
    h("button", { type: "button", onclick: () => upload.cancel() }, "Cancel"),
  );
}
