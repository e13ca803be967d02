/** Saving a run as a case for `treadle eval`. The server stores none: a case is a line in a file of the user's own. */

import { path, post } from "../core/api.js";
import { h } from "../core/view.js";
import { download, field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";

export function saveCase({ run, messages }) {
  const comment = messages.findLast(({ feedback }) => feedback?.comment)?.feedback.comment;
  const phrases = (name) => h("textarea", { name, dir: "auto" });
  showForm({
    title: "Save as a case",
    action: "Download",
    body: [
      h(
        "p.muted",
        "You get a line for your file of cases, which ",
        h("code", "treadle eval"),
        " runs. It holds this run's history, input and tool results.",
      ),
      comment && h("p.feedback", { dir: "auto" }, `The user said: “${comment}”`),
      field("Name", h("input", { name: "name", placeholder: run.id })),
      field("The answer must contain", phrases("contains"), "One phrase a line."),
      field("It must not contain", phrases("excludes")),
      field(
        "A model as judge must find that",
        phrases("judge"),
        "With nothing here or above, what is expected comes from this run and its rating.",
      ),
    ],
    submit: async ({ name, ...texts }) => {
      const lines = (text) =>
        text
          .split("\n")
          .map((line) => line.trim())
          .filter(Boolean);
      const expected = Object.entries(texts)
        .map(([kind, text]) => [kind, lines(text)])
        .filter(([, all]) => all.length > 0);
      const expect = expected.length > 0 ? Object.fromEntries(expected) : null;
      const made = await post(path`admin/runs/${run.id}/case`, { name: name.trim() || null, expect });
      download(`${name.trim() || run.id}.jsonl`, new Blob([`${JSON.stringify(made)}\n`]));
    },
  });
}
