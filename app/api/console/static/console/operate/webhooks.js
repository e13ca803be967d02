/** The log of webhook deliveries. */

import { path, post } from "../core/api.js";
import { count, duration } from "../core/format.js";
import { pretty } from "../core/json.js";
import { runLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { badge, button, payload, time } from "../ui/controls.js";
import { showViewer, viewerFrame } from "../ui/dialog.js";
import { showError } from "../ui/notices.js";
import { empty, fetched, page, paged, table } from "../ui/page.js";
import { filterBar, statusFilter, textFilter } from "./filters.js";

const DELIVERIES = "admin/webhooks/deliveries";
const STATUSES = ["pending", "delivered", "failed"];

const address = ({ id }) => DELIVERIES + path`/${id}`;
const answerTo = ({ status_code, error }) => error ?? `The receiver answered ${status_code}.`;

export class WebhooksPage extends Component {
  render() {
    const { query } = this.props;
    const { status, type, run_id } = query;
    const controls = filterBar(
      statusFilter(query, STATUSES),
      textFilter(query, "type", "Event"),
      textFilter(query, "run_id", "Run"),
    );
    const show = (deliveries, reload) => {
      if (deliveries.length > 0) return table("Deliveries", columns(reload), deliveries);
      if (status || type || run_id) return empty("send", "No delivery matches these filters");
      return empty(
        "send",
        "No deliveries yet",
        "Set TREADLE_WEBHOOK_URL and TREADLE_WEBHOOK_SECRET to be told when runs end or pause.",
      );
    };
    const refreshMs = (deliveries) => (deliveries.some((each) => each.status === "pending") ? 2000 : 15_000);
    return page("Webhooks", null, controls, paged(DELIVERIES, { status, type, run_id }, show, refreshMs));
  }
}

function columns(reload) {
  const outcome = ({ attempts, next_attempt_at }) => [
    attempts.length > 0 && answerTo(attempts.at(-1)),
    next_attempt_at && h("small.cell-note", "Next try ", time(next_attempt_at)),
  ];
  return [
    ["Created", ({ created_at }) => time(created_at), "extra"],
    ["Event", (each) => h("button.link", { type: "button", onclick: () => showDelivery(each) }, each.type)],
    ["Status", ({ status }) => badge(status)],
    ["Webhook", ({ webhook }) => webhook, "extra"],
    ["Last try", outcome, "main extra"],
    ["Tries", ({ attempts }) => count(attempts.length), "number extra"],
    [h("span.offscreen", "Actions"), (delivery) => h(SendAgain, { delivery, reload }), "number"],
  ];
}

class SendAgain extends Component {
  render() {
    const { delivery, reload } = this.props;
    const send = () => this.attempt(() => post(`${address(delivery)}/resend`).then(reload, showError));
    return button("Send again", send, "plain", { class: "small", ariaBusy: this.isBusy });
  }
}

function showDelivery(delivery) {
  const show = ({ type, id, run_id, attempts, event }) =>
    viewerFrame(
      type,
      [id, run_id && [" · ", h("a.link", { href: runLink(run_id) }, "Its run")]],
      h(
        "div.viewer-body.form-fields",
        { tabIndex: 0 },
        h(
          "ol.rows",
          { ariaLabel: "Tries" },
          attempts.map((each) =>
            h("li", h("div", time(each.at)), answerTo(each), h("span.muted", duration(each.duration_ms))),
          ),
        ),
        payload("Event", pretty(event)),
      ),
    );
  showViewer("Delivery", fetched(address(delivery), undefined, show));
}
