/** The inbox of calls that others have asked one of the user's roles to decide. */

import { argumentList, DecisionForm, Settling } from "../chat/approval.js";
import { decisionNote } from "../chat/tool-call.js";
import { get, path, post } from "../core/api.js";
import { inWords, joined, moment, userName } from "../core/format.js";
import { setQuery } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { badge, select } from "../ui/controls.js";
import { empty, page, paged } from "../ui/page.js";

const STATUSES = ["pending", "approved", "denied", "expired", "cancelled"];
const REFRESH_MS = 10_000;
const MAX_COUNTED = 99;

export const mayApprove = (me) => me.user_id !== null && me.roles.length > 0;

export class ApprovalsPage extends Component {
  render() {
    const status = STATUSES.includes(this.props.query.status) ? this.props.query.status : "pending";
    const choice = select(
      "Status",
      STATUSES.map((each) => [each, inWords(each)]),
      status,
      (status) => setQuery({ status }),
    );
    const show = (requests, reload) => {
      if (requests.length > 0) return h(Inbox, { requests, reload });
      return empty(
        "inbox",
        status === "pending" ? "Nothing waits for you" : `Nothing is ${status}`,
        "Calls that need one of your roles appear here.",
      );
    };
    return page(
      "Approvals",
      choice,
      h(
        "div.narrow",
        paged("approvals", { status }, show, () => REFRESH_MS),
      ),
    );
  }
}

class Inbox extends Settling {
  rendered() {
    if (this.counted !== this.props.requests) dispatchEvent(new Event("approvalschanged"));
    this.counted = this.props.requests;
  }

  render() {
    const { requests, reload } = this.props;
    const isReady = this.settle(requests) && !this.isBusy;
    const decide = async ({ tool_call_id, ...decision }) => {
      this.update({ isBusy: true });
      try {
        await post(path`approvals/${tool_call_id}`, decision);
      } finally {
        await reload();
        dispatchEvent(new Event("approvalschanged"));
        this.update({ isBusy: false });
      }
    };
    const item = (call) => {
      const note = joined(
        `Asked by ${userName(call.user_id)} through ${call.agent}`,
        `for ${call.role}`,
        moment(call.created_at),
      );
      return call.status === "pending"
        ? h(DecisionForm, { key: call.tool_call_id, call, note, isReady, decide })
        : decided(call, note);
    };
    return h("div.decisions", requests.map(item));
  }
}

function decided({ tool_call_id, tool_name, arguments: args, status, decision }, note) {
  return h(
    "article.panel.card",
    { key: tool_call_id },
    h("div.card-head", h("h2", tool_name), badge(status)),
    h("small.muted", note),
    argumentList(decision?.arguments ?? args),
    status !== "expired" && decisionNote(decision),
  );
}

/** How many wait, for the sidebar. */
export class ApprovalCount extends Component {
  waiting = 0;

  mounted() {
    const load = () =>
      get("approvals", { limit: MAX_COUNTED + 1 }, this.signal).then(
        ({ data }) => this.update({ waiting: data.length }),
        () => {},
      );
    for (const type of ["approvalschanged", "focus"]) this.listen(window, type, load);
    this.every(REFRESH_MS, load);
    load();
  }

  render() {
    return this.waiting > 0 && h("span.count", this.waiting > MAX_COUNTED ? `${MAX_COUNTED}+` : String(this.waiting));
  }
}
