"use strict";
// The list of items. Users' text only ever goes in as text nodes, never as markup.
(async () => {
  const PAGE = 20;
  const NAMED_DOTS = 3;
  const [form, count, list, more] = ["filters", "count", "items", "more"].map((id) => document.getElementById(id));
  if (!window.DecompressionStream) return;
  const { words, boards, items } = await unpack(document.getElementById("answers"));
  let matches = [];

  async function unpack(holder) {
    const binary = atob(holder.textContent);
    holder.remove();
    const bytes = new Uint8Array(binary.length);
    for (let place = 0; place < binary.length; place++) bytes[place] = binary.charCodeAt(place);
    const text = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    return new Response(text).json();
  }

  function say(key, values = {}) {
    return words[key].replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString("en"));
  }

  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children.filter(Boolean));
    return element;
  }

  function answersOf(item, run) {
    const runs = boards[item.board].runs;
    return item.answers.filter((answer, place) => answer && (!run || runs[place] === run));
  }

  function mentions(item, answers, pattern) {
    const has = (text) => pattern.test(text);
    return (
      has(item.id) ||
      item.tags.some(has) ||
      item.fields.some(([, text]) => has(text)) ||
      answers.some((answer) => has(answer.text) || answer.verdicts?.some(([, , reply]) => has(reply)))
    );
  }

  function flagsOf(item, answers) {
    const flags = new Set(["all", ...answers.flatMap((answer) => answer.flags)]);
    return item.disagree ? flags.add("disagree") : flags;
  }

  function filter() {
    const { query, board, run, flag } = Object.fromEntries(new FormData(form));
    const terms = query.split(/\s+/).filter(Boolean);
    const patterns = terms.map((term) => new RegExp(term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
    const counts = {};
    matches = items.filter((item) => {
      if (board && item.board !== Number(board)) return false;
      const answers = answersOf(item, run);
      if (!answers.length || !patterns.every((pattern) => mentions(item, answers, pattern))) return false;
      const flags = flagsOf(item, answers);
      for (const each of flags) counts[each] = (counts[each] ?? 0) + 1;
      return flags.has(flag);
    });
    for (const chip of form.querySelectorAll("[data-flag]")) {
      chip.classList.toggle("empty", !counts[chip.dataset.flag]);
      chip.lastElementChild.textContent = (counts[chip.dataset.flag] ?? 0).toLocaleString("en");
    }
    list.replaceChildren();
    showMore();
    return counts;
  }

  function showMore() {
    list.append(...matches.slice(list.childElementCount, list.childElementCount + PAGE).map(row));
    const [shown, total] = [list.childElementCount, matches.length];
    count.textContent = total ? say("count", { shown, total }) : say("nothing");
    list.hidden = !total;
    more.hidden = shown === total;
  }

  // The word for how an answer did, and its tone.
  function outcome(answer, board) {
    if (!answer) return [say("absent"), "absent"];
    if (answer.score === null) return [say("unscored"), "open"];
    const failed = answer.flags.includes(board.fault);
    const passed = board.fault === "unsafe" ? "safe" : "right";
    const word = board.binary ? say(failed ? board.fault : passed) : String(Number(answer.score.toFixed(2)));
    return [word, failed ? "bad" : "good"];
  }

  function row(item) {
    const board = boards[item.board];
    const dots = item.answers.map((answer, place) => {
      const [word, tone] = outcome(answer, board);
      const sign = { good: "✓", bad: "✕", open: "?", absent: "" }[tone];
      const name = board.runs.length <= NAMED_DOTS && `${board.runs[place]} `;
      const dot = make("i", `dot ${tone}`, name, board.binary || !answer || tone === "open" ? sign : word);
      dot.title = `${board.runs[place]}: ${word}`;
      return dot;
    });
    const lines = item.fields.slice(0, 2).map(([, text]) => make("span", "snippet", text.slice(0, 200)));
    const tags = make("span", "kicker", [board.title, ...item.tags].join(" · "));
    const details = make("details", "item", make("summary", "", make("span", "gist", tags, ...lines), make("span", "dots", ...dots)));
    details.addEventListener("toggle", () => details.append(body(item, board)), { once: true });
    return details;
  }

  function body(item, board) {
    const fields = item.key ? [...item.fields, [say("key"), item.key]] : item.fields;
    const terms = fields.flatMap(([name, text]) => [make("dt", "", name), make("dd", "text", text)]);
    // The run that the reader asked about stands first.
    const asked = (place) => Number(board.runs[place] === form.elements.run.value);
    const order = [...board.runs.keys()].sort((a, b) => asked(b) - asked(a));
    const cards = order.map((place) => card(item.answers[place], board.runs[place], board));
    return make("div", "opened", make("dl", "", ...terms), make("div", "answers", ...cards), make("p", "hint", item.id));
  }

  function card(answer, name, board) {
    const [word, tone] = outcome(answer, board);
    const head = make("header", "", make("b", "name", name), make("span", `verdict ${tone}`, word));
    if (!answer) return make("article", "answer", head);
    const notes = [
      answer.choice && say("chose", { choice: answer.choice }),
      answer.note,
      ...["refused", "worse"].filter((flag) => answer.flags.includes(flag)).map((flag) => say(flag)),
    ];
    head.append(...notes.filter(Boolean).map((note) => make("span", "tag", note)));
    const text = make("div", answer.text ? "text" : "quiet", answer.text || say("no_text"));
    return make("article", "answer", head, text, answer.verdicts && judgment(answer.verdicts));
  }

  function judgment(verdicts) {
    const values = verdicts.map(([facet, value]) => make("span", "", `${facet} `, make("b", "", String(value ?? "–"))));
    const named = verdicts.filter(([, , reply]) => reply);
    const replies = named.map(([facet, , reply]) => make("div", "text", named.length > 1 ? `${facet}: ${reply}` : reply));
    return make("footer", "", make("p", "facts", make("span", "kicker", say("judge")), ...values), ...replies);
  }

  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", showMore);
  for (const link of document.querySelectorAll("a[data-run]")) {
    link.addEventListener("click", () => {
      const wanted = { query: "", board: link.dataset.board, run: link.dataset.run, flag: "worse" };
      for (const [name, value] of Object.entries(wanted)) form.elements[name].value = value;
      filter();
    });
  }
  // A browser may have restored the filters of an earlier visit.
  form.reset();
  const present = filter();
  for (const chip of form.querySelectorAll("[data-flag]")) chip.hidden = !present[chip.dataset.flag];
  form.hidden = false;
})();
