// The status page. It polls the metrics, and writes all received data as DOM text nodes.

/** @typedef {Record<string, any>} MetricValues */
/** @typedef {{version: string, node: MetricValues, prefixes: Record<string, MetricValues>}} Metrics */
/** @typedef {{time: number, metrics: Metrics}} Sample */
/** @typedef {Record<string, number>} Rates */
/** @typedef {{prefix: string, key?: string, statement?: string} & MetricValues} KeyRow */
/** @typedef {{name: string, colorClass: string, label: string}} Series */

const POLL_INTERVAL_MS = 1000;
const REQUEST_TIMEOUT_MS = 5000;
const AVERAGED_SAMPLES = 10;
const MIN_CHART_SECONDS = 30;
const MAX_CHART_SECONDS = 300;
const MAX_KEY_ROWS = 8;
const GRID_FACTORS = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10];
const PLOT = { left: 44, right: 598, top: 8, bottom: 168 };

/** @type {Series[]} */
const SOURCES = ["local", "redis", "bloom", "load", "fallback", "refused", "relayed"].map(
  (name) => ({ name, colorClass: name, label: name }),
);
/** @type {Series[]} */
const QUERIES = [
  { name: "loads", colorClass: "load", label: "loads for the cache" },
  { name: "relayed", colorClass: "relayed", label: "relayed statements" },
];

/** @type {Sample[]} */
let samples = [];
/** @type {{time: number, rates: Rates}[]} */
let points = [];
/** @type {string | null} */
let authorization = null;

const compactFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @type {(selector: string) => HTMLElement} */
const findElement = (selector) => document.querySelector(selector);
/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((a, b) => a + b, 0);
/** @type {(value: number) => string} */
const formatCount = (value) => compactFormat.format(Math.round(value * 10) / 10);
/** @type {(ratio: number) => string} */
const formatPercent = (ratio) => (Number.isFinite(ratio) ? `${(100 * ratio).toFixed(1)}%` : "–");
/** @type {(bytes: number) => string} */
const formatMegabytes = (bytes) => `${formatCount(bytes / 2 ** 20)} MB`;
/** @type {(rates: Rates) => number} */
const getStatementRate = (rates) => sum(SOURCES.map(({ name }) => rates[name]));
/** @type {(rates: Rates) => string} */
const formatHitRatio = (rates) =>
  formatPercent((rates.local + rates.redis + rates.bloom) / getStatementRate(rates));
/** @type {(rates: Rates) => string} */
const formatLoadTime = (rates) => formatDuration(rates.loadSeconds / rates.timedLoads);

/** @type {(seconds: number) => string} */
function formatDuration(seconds) {
  if (!Number.isFinite(seconds)) return "–";
  if (seconds < 1) return `${formatCount(seconds * 1000)} ms`;
  if (seconds < 120) return `${formatCount(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
function createElement(tag, className, ...children) {
  const created = Object.assign(document.createElement(tag), { className });
  created.append(...children);
  return created;
}

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => Element} */
function createSvgElement(tag, attributes, text = "") {
  const created = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, String(value));
  created.textContent = text;
  return created;
}

/** @type {(colorClass: string, text: string) => HTMLElement} */
const createBadge = (colorClass, text) => createElement("span", `pill ${colorClass}`, text);

/** @type {(left: (Node | string)[], right: (Node | string)[]) => HTMLElement} */
function createRow(left, right) {
  const cells = left.map((cell) => createElement("td", "", cell));
  return createElement(
    "tr",
    "",
    ...cells,
    ...right.map((cell) => createElement("td", "number", cell)),
  );
}

/** @type {(values: MetricValues) => Rates} */
function getTotals(values) {
  const answers = values.answers_total ?? {};
  const sources = SOURCES.map(({ name }) => [name, answers[name] ?? 0]);
  return {
    ...Object.fromEntries(sources),
    // A read that got a fallback answer is also counted as refused.
    refused: sum(Object.values(values.refused_total ?? {})) - (answers.fallback ?? 0),
    relayed: sum(Object.values(values.relayed_total)),
    loads: values.loads_total ?? 0,
    loadSeconds: values.load_duration_seconds?.sum ?? 0,
    timedLoads: values.load_duration_seconds?.count ?? 0,
  };
}

/** @type {(before: Sample, after: Sample, prefixes?: string[]) => Rates} */
function computeRates(before, after, prefixes = Object.keys(after.metrics.prefixes)) {
  /** @type {Rates} */
  const rates = {};
  for (const prefix of prefixes) {
    const current = getTotals(after.metrics.prefixes[prefix]);
    const isKnown = Object.hasOwn(before.metrics.prefixes, prefix);
    const previous = isKnown ? getTotals(before.metrics.prefixes[prefix]) : current;
    for (const name of Object.keys(current)) {
      const rate = Math.max(0, current[name] - previous[name]) / (after.time - before.time) || 0;
      rates[name] = (rates[name] ?? 0) + rate;
    }
  }
  return rates;
}

/** @type {(maximum: number) => number} */
function computeGridStep(maximum) {
  const power = 10 ** Math.floor(Math.log10(maximum / 4));
  return power * GRID_FACTORS.find((factor) => 4 * factor * power >= maximum);
}

/** @type {(step: number, span: number) => Element[]} */
function createAxes(step, span) {
  const lines = [0, 1, 2, 3, 4].flatMap((line) => {
    const y = PLOT.bottom - (line / 4) * (PLOT.bottom - PLOT.top);
    return [
      createSvgElement("line", { x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }),
      createSvgElement(
        "text",
        { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" },
        formatCount(line * step),
      ),
    ];
  });
  const y = PLOT.bottom + 17;
  return [
    ...lines,
    createSvgElement("text", { x: PLOT.left, y }, `${formatDuration(Math.round(span))} ago`),
    createSvgElement("text", { x: PLOT.right, y, "text-anchor": "end" }, "now"),
  ];
}

/** @type {(selector: string, series: Series[]) => void} */
function drawChart(selector, series) {
  const latest = points.at(-1);
  const span = Math.max(MIN_CHART_SECONDS, latest.time - points[0].time);
  /** @type {(rates: Rates, layers: number) => number} */
  const getStackHeight = (rates, layers) =>
    sum(series.slice(0, layers).map(({ name }) => rates[name]));
  const step = computeGridStep(
    Math.max(4, ...points.map(({ rates }) => getStackHeight(rates, series.length))),
  );
  /** @type {(layers: number) => string[]} */
  const getLayerPoints = (layers) =>
    points.map(({ time, rates }) => {
      const x = PLOT.right - ((latest.time - time) / span) * (PLOT.right - PLOT.left);
      return `${x},${PLOT.bottom - (getStackHeight(rates, layers) / step / 4) * (PLOT.bottom - PLOT.top)}`;
    });
  const areas = series.map(({ colorClass }, layer) => {
    const vertices = [...getLayerPoints(layer + 1), ...getLayerPoints(layer).reverse()];
    return createSvgElement("polygon", { class: colorClass, points: vertices.join(" ") });
  });
  findElement(`${selector} svg`).replaceChildren(...createAxes(step, span), ...areas);
  findElement(`${selector} .legend`).replaceChildren(
    ...series.map(({ name, colorClass, label }) =>
      createElement(
        "li",
        colorClass,
        label,
        createElement("b", "", formatCount(latest.rates[name])),
      ),
    ),
  );
}

/** @type {(values: MetricValues) => HTMLElement} */
function createPrefixBadge(values) {
  if (values.prefix_bypassed) return createBadge("warn", "bypass");
  if (values.prefix_fallback) return createBadge("warn", "fallback");
  if (values.breaker_open) return createBadge("bad", "breaker open");
  return values.prefix_cached ? createBadge("good", "cached") : createBadge("bad", "not cached");
}

/** @type {(name: string, values: MetricValues, rates: Rates) => HTMLElement} */
function createPrefixRow(name, values, rates) {
  const parts = SOURCES.map((source) => {
    const part = createElement("span", source.colorClass);
    part.style.flexGrow = String(rates[source.name] / getStatementRate(rates) || 0);
    return part;
  });
  return createRow(
    [name, createPrefixBadge(values), createElement("div", "bar", ...parts)],
    [
      formatCount(getStatementRate(rates)),
      formatHitRatio(rates),
      formatCount(rates.loads),
      formatLoadTime(rates),
      formatCount(values.loads_queued),
      formatCount(rates.refused),
      values.filter_ready ? formatPercent(values.filter_fill_ratio) : "–",
    ],
  );
}

/** @type {(node: MetricValues) => Record<string, HTMLElement>} */
function describeBlocker(node) {
  const { blocking_transaction_xid: xid, blocking_transaction_pid: pid } = node;
  if (!xid) return {};
  const seconds = Math.floor(node.blocking_transaction_age_seconds);
  const age = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
  return {
    "Caching waits for": createBadge("warn", pid ? `pid ${pid}` : `prepared transaction ${xid}`),
    "Transaction age": createBadge("warn", `at least ${age}`),
  };
}

/** @type {(node: MetricValues) => HTMLElement[]} */
function createHealthRows(node) {
  /** @type {(good: number, text?: string) => HTMLElement} */
  const createStatusBadge = (good, text = "up") =>
    good ? createBadge("good", text) : createBadge("bad", "down");
  return Object.entries({
    PostgreSQL: createStatusBadge(node.postgres_up),
    Feed: node.feed_live
      ? createBadge("good", `lag ${formatDuration(node.feed_lag_seconds)}`)
      : createBadge("warn", "not live"),
    ...describeBlocker(node),
    "Retained WAL": [node.wal_retained_bytes, node.wal_retention_limit_bytes]
      .map(formatMegabytes)
      .join(" of "),
    Redis: node.redis_configured ? createStatusBadge(node.redis_up) : createBadge("quiet", "off"),
    Configuration: node.reload_failed
      ? createBadge("bad", "reload refused")
      : createBadge("good", "loaded"),
    Clients: `${formatCount(node.clients)} of ${formatCount(node.max_clients)}`,
    "Load connections": formatCount(node.load_connections),
    "Local tier": `${formatMegabytes(node.local_bytes)} of ${formatMegabytes(node.local_limit_bytes)}`,
    Memory: formatMegabytes(node.resident_bytes),
  }).map(([name, value]) => createRow([name], [value]));
}

/** @type {(colorClass: string, text: string) => void} */
function showState(colorClass, text) {
  Object.assign(findElement("#state"), { className: `pill ${colorClass}`, textContent: text });
}

/** @type {(metrics: Metrics) => void} */
function recordSample(metrics) {
  const sample = { time: Date.now() / 1000, metrics };
  if (samples[0]?.metrics.node.start_time_seconds !== metrics.node.start_time_seconds) samples = [];
  points = points.filter(({ time }) => time > sample.time - MAX_CHART_SECONDS);
  if (samples.length > 0) {
    points.push({ time: sample.time, rates: computeRates(samples.at(-1), sample) });
  }
  samples = [...samples.slice(-AVERAGED_SAMPLES), sample];
}

/** @type {() => void} */
function renderPage() {
  const latest = samples.at(-1);
  const { version, node, prefixes } = latest.metrics;
  const rates = computeRates(samples[0], latest);
  const age = formatDuration(Math.round(Math.max(1, latest.time - node.start_time_seconds)));
  showState(node.ready ? "good" : "warn", node.ready ? "ready" : "not ready");
  findElement("#about").textContent = `${version} at ${location.host}, up ${age}`;
  findElement("#total").textContent = formatCount(getStatementRate(rates));
  findElement("#share").textContent = formatHitRatio(rates);
  findElement("#database").textContent = formatCount(rates.loads + rates.relayed);
  findElement("#latency").textContent = formatLoadTime(rates);
  findElement("#health").replaceChildren(...createHealthRows(node));
  findElement("#prefixes").replaceChildren(
    ...Object.keys(prefixes)
      .filter((name) => name !== "")
      .map((name) =>
        createPrefixRow(name, prefixes[name], computeRates(samples[0], latest, [name])),
      ),
  );
  if (points.length > 0) {
    drawChart("#sources", SOURCES);
    drawChart("#load", QUERIES);
  }
}

/** @type {(path: string, headers?: Record<string, string>) => Promise<Response>} */
const fetchPath = (path, headers) =>
  // Without credentials, a wrong password does not open the browser's login dialog.
  fetch(path, {
    headers,
    credentials: headers ? "omit" : "same-origin",
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });

/** @type {(selector: string, keys: KeyRow[], formatValue: (key: KeyRow) => string) => void} */
function renderKeys(selector, keys, formatValue) {
  const rows = keys.slice(0, MAX_KEY_ROWS).map((key) => {
    const name = key.key === undefined ? key.prefix : `${key.prefix}:${key.key}`;
    return Object.assign(createRow([name], [formatValue(key)]), { title: key.statement ?? name });
  });
  findElement(selector).replaceChildren(...(rows.length > 0 ? rows : [createRow(["none"], [""])]));
}

/** @type {() => Promise<void>} */
async function pollKeys() {
  const response = await fetchPath("keys.json", { Authorization: authorization });
  if (response.ok) {
    const { hot, absent, refused } = await response.json();
    renderKeys("#hot", hot, (key) => formatDuration(key.seconds_left));
    renderKeys("#absent", absent, (key) => formatCount(key.reads));
    renderKeys("#refused", refused, (key) => formatCount(key.reads));
  } else {
    authorization = null;
    findElement("#refusal").textContent = await response.text();
  }
  findElement("#keys").hidden = !response.ok;
  findElement("#unlock").hidden = response.ok;
}

/** @type {() => Promise<void>} */
async function pollMetrics() {
  try {
    recordSample(await (await fetchPath("metrics.json")).json());
    renderPage();
    if (authorization) await pollKeys();
    findElement("main").className = "";
  } catch (error) {
    console.warn(error);
    showState("bad", "no answer");
    findElement("main").className = "outdated";
  }
  setTimeout(pollMetrics, POLL_INTERVAL_MS);
}

findElement("#unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = document.querySelector("input");
  const bytes = new TextEncoder().encode(`:${field.value}`);
  authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
  field.value = findElement("#refusal").textContent = "";
});
pollMetrics();
