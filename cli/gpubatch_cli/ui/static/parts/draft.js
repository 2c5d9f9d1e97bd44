// A job that is being filled in. Only a request whose price is on show can be sent.

import { post } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { counted, price } from "../lib/format.js";
import { commandLine, labelsOf } from "../lib/job.js";
import { Quote } from "../lib/quote.js";
import { go } from "../lib/router.js";
import { Upload } from "../lib/upload.js";
import { card } from "./basics.js";
import { estimate, planWarnings } from "./estimate.js";
import { Form, filledIn, gpuText, requestedTexts, resourceFields } from "./fields.js";
import { fileChooser } from "./file-chooser.js";
import { notice, problemNotice } from "./notices.js";
import { paramFields, typedParams } from "./param-fields.js";

const NAMING_FIELDS = [
  { name: "group", label: "Group", help: "To compare jobs side by side." },
  { name: "labels", label: "Labels", help: "NAME=VALUE, one to a line.", lines: true, code: true },
];

/** A job's request as the form would hold it. Its params come as text already. */
const textsOf = (job, workload) =>
  [
    ...Object.entries(job.params).map(([name, text]) => [`params.${name}`, text]),
    ...Object.entries(job.inputs ?? {})
      .filter(([name, uri]) => uri !== workload.inputs?.[name])
      .map(([name, uri]) => [`inputs.${name}`, uri]),
    ...requestedTexts(job),
    ["input", job.input_uri],
    ["group", job.group],
    ["labels", labelsOf(job).join("\n")],
  ].filter(([, text]) => text !== null);

/** What a draft starts from, for "Edit as new". */
export const copyOf = (job, workload) => ({
  values: textsOf(job, workload),
  original: { revision: job.revision, files: job.trigger.files },
});

export class Draft {
  problem = null;
  sending = false;
  reload; // the screen's: it fetches the workload again, and hands it to `follow`
  #uploads = new Map();
  #changedFrom;

  /**
   * It starts from {values, key, original}, and `save` is given the same at each change. `key` is the idempotency
   * key, one for each request. `original` describes the job that was copied, if any.
   */
  constructor(workload, { values = [], key = crypto.randomUUID(), original }, save) {
    Object.assign(this, { workload, key, original, save });
    this.form = new Form(() => {
      this.#renewKey();
      this.quote.soon();
    });
    this.form.values = new Map(values);
    this.quote = new Quote(
      () => post("/page/jobs?dry_run=true", this.#request()),
      (problem) => this.#explain(problem),
    );
  }

  /** Takes the workload as it is now. What was typed stays, and untouched fields get the new defaults. */
  follow(workload) {
    if (workload.revision !== this.workload.revision) {
      this.#changedFrom = this.workload.revision;
      Object.assign(this, { workload, problem: null });
      this.#renewKey();
      this.form.errors = [];
    }
    this.quote.soon(0);
  }

  #renewKey() {
    this.key = crypto.randomUUID();
    this.save({ values: [...this.form.values], key: this.key, original: this.original });
  }

  /** One for each named input that the workload has or uses, or that was copied from a job; then the main one. */
  #inputFields() {
    const { command, setup, resume_args: resumeArgs, inputs } = this.workload;
    const used = [command, setup, resumeArgs]
      .flat()
      .join(" ")
      .matchAll(/\$\{\{ *(inputs\.\w+) *\}\}/g);
    const names = new Set([
      ...Object.keys(inputs ?? {}).map((name) => `inputs.${name}`),
      ...[...used].map(([, name]) => name),
      ...[...this.form.values.keys()].filter((name) => name.startsWith("inputs.")),
    ]);
    return [...names, "input"].map((name) => {
      const label = name === "input" ? "Input" : name.replace("inputs.", "");
      const placeholder = (name !== "input" && inputs?.[label]) || "s3://bucket/key";
      const upload = this.#uploads.get(name);
      const isReplaced = upload?.uri && upload.uri !== this.form.text(name);
      const below = fileChooser(label, isReplaced ? null : upload, (files) => this.#upload(name, files));
      return { name, label, placeholder, wide: true, below };
    });
  }

  async #upload(name, files) {
    const upload = new Upload(files);
    this.#uploads.set(name, upload);
    await upload.finished;
    if (upload.uri) this.form.set(name, upload.uri);
    redraw();
  }

  get #isUploading() {
    return [...this.#uploads.values()].some((upload) => upload.busy);
  }

  #sections() {
    const { gpu, market, vcpus, memory, timeout } = this.workload;
    const share = gpu.count ? "The GPU's share" : "Default";
    const usual = { gpu: gpuText(gpu), market: `Default (${market})`, timeout };
    return {
      Params: paramFields(this.workload, this.form),
      Inputs: this.#inputFields(),
      Resources: resourceFields({ ...usual, vcpus: vcpus ?? share, memory: memory ?? share }),
      Tracking: NAMING_FIELDS,
    };
  }

  #request() {
    const { Inputs, Resources, Tracking } = this.#sections();
    const { name, revision } = this.workload;
    const body = { workload: name, revision, params: typedParams(this.form, this.workload) };
    for (const [field, value] of Object.entries(
      filledIn(this.form, [...Inputs, ...Resources, ...Tracking]),
    )) {
      if (field.startsWith("inputs."))
        body.inputs = { ...body.inputs, [field.replace("inputs.", "")]: value };
      else body[field] = value;
    }
    return body;
  }

  async #explain(problem) {
    const key = this.key;
    // The API checks the fields before the revision, so any refusal may be due to a new revision.
    if ([409, 422].includes(problem?.status) && (await this.reload(this.workload))) return;
    if (key !== this.key) return; // the form has changed since
    this.problem = this.form.takeErrors(problem, Object.values(this.#sections()).flat());
    if (this.#changedFrom) this.form.revealErrors();
  }

  async #send(event) {
    event.preventDefault();
    if (this.sending || this.#isUploading) return;
    if (!this.quote.current) {
      await this.quote.now();
      return this.form.showAllErrors();
    }
    // Enter in a field must not send a job whose warning is out of sight.
    const button = event.target.querySelector("[type=submit]");
    if (this.quote.plan.warnings.length && !event.submitter?.matches(":focus, :hover")) return button.focus();
    this.sending = true;
    try {
      const job = await post("/page/jobs", this.#request(), this.key);
      this.#renewKey(); // after Back, the same form makes another job
      this.#changedFrom = undefined;
      go(`/jobs/${job.id}`);
    } catch (problem) {
      await this.#explain(problem);
      this.form.showAllErrors();
    }
    this.sending = false;
  }

  view() {
    const section = ([title, fields]) =>
      fields.length > 0 &&
      card(
        title,
        null,
        h(
          "div.padded.fields",
          fields.map((one) => this.form.field(one)),
        ),
      );
    return h(
      "form.draft.columns",
      { key: this.workload.name, onsubmit: (event) => this.#send(event) },
      h("div.stacked", this.#notes(), Object.entries(this.#sections()).map(section)),
      h(
        "div.checkout.stacked",
        card("Price", null, h("div", { "aria-live": "polite" }, this.#price())),
        this.problem && problemNotice(this.problem),
        planWarnings(this.quote),
        this.#changedFrom &&
          notice(
            "busy",
            { key: "changed", role: "status" },
            h(
              "p",
              `${this.workload.name} changed, and is now at revision ${this.workload.revision}. What you typed is kept.`,
            ),
          ),
        this.#button(),
      ),
    );
  }

  /** How the new job will differ from the one that was copied, in ways that no field shows. */
  #notes() {
    const { revision, files } = this.original ?? {};
    const notes = [
      revision &&
        revision !== this.workload.revision &&
        h(
          "p",
          `That job ran revision ${revision}. This one runs revision ${this.workload.revision}, whose command is `,
          h("code", commandLine(this.workload.command).slice(0, 300)),
        ),
      files > 0 &&
        h("p", `That job took ${counted(files, "file")} of its input folder, and this one takes them all.`),
    ].filter(Boolean);
    return notes.length > 0 && notice("warn", {}, notes, h("p", "To run the same again, retry that job."));
  }

  #button() {
    const ready = this.quote.current && !this.#isUploading;
    const waiting = this.#isUploading ? "Uploading…" : "Check the price";
    return h(
      "button",
      { type: "submit", class: ready ? "primary" : null, "aria-disabled": this.sending || this.#isUploading },
      ready ? `Submit at ${price(this.quote.plan.cost.hourly_usd)} an hour` : waiting,
    );
  }

  #price() {
    if (this.quote.plan) return estimate(this.quote);
    const names = new Set(this.form.errors.map((error) => error.field.replace(/^params\./, "")));
    const wanted = names.size
      ? `The price appears once these are right: ${[...names].join(", ")}.`
      : "Pricing…";
    return h("p.padded.muted", this.problem ? "There is no price." : wanted);
  }
}
