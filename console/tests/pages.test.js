// Each page, on a cluster of three. The tests take turns at which node serves them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, test } from "node:test";
import { Cluster, launchBrowser, rowsOf, visit, waitUntil } from "./rig.js";

const MARKUP = `<img src=x onerror="document.title='owned'"><b>bold</b>`;
const cluster = new Cluster();
const browser = await launchBrowser();
let visits = 0;

/**
 * @param {import("node:test").TestContext} context
 * @param {string} place
 */
const open = (context, place) => visit(context, browser, `${cluster.nodes[visits++ % 3].console}#/${place}`);

/** @type {(count: number, line: (index: number) => string) => string[]} */
const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index));

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();

before(async () => {
  await cluster.start(3);
  cluster.create("orders", 3);
  cluster.produce(
    "orders",
    lines(120, (index) => `store-${index % 12}\torder ${index}`),
    "-z",
    "zstd",
  );
});

after(async () => {
  await browser.close();
  await cluster.stop();
});

test("overview shows the cluster's health and charts its traffic", async (context) => {
  cluster.create("ticks", 1);
  const page = await open(context, "");
  await page.getByText("Healthy").waitFor();
  await rowsOf(page, "Brokers", (rows) => rows.map((row) => row[0] + row[1]).join() === "1Up,2Up,3Up");
  await waitUntil("traffic in the charts", async () => {
    cluster.produce(
      "ticks",
      lines(50, () => "key\ttick"),
    );
    const legends = (await page.locator(".legend").allTextContents()).join();
    return /^In [1-9].*Records [1-9].*p99 [\d.]+ m?s.*p99 [\d.]+ m?s/.test(legends);
  });
  assert((await page.locator(".chart .line").count()) >= 8);
});

test("brokers page shows each core, folder and controller", async (context) => {
  const page = await open(context, "brokers");
  await rowsOf(page, "Cores", (rows) => rows.length === 6 && rows.every((row) => /\d%$/.test(row[2])));
  await rowsOf(page, "Data folders", (rows) => rows.length === 3 && rows[2][1].endsWith("data-3"));
  await rowsOf(
    page,
    "Controllers",
    (rows) =>
      rows
        .map((row) => row[1])
        .sort()
        .join() === "Active,Standby,Standby",
  );
});

test("topic is created, paged through and configured", async (context) => {
  const page = await open(context, "topics");
  await page.setViewportSize({ width: 360, height: 320 });
  await press(page, "Create topic");
  const box = await page.getByRole("dialog").boundingBox();
  assert(box && box.x >= 0 && box.y >= 0 && box.x + box.width <= 360 && box.y + box.height <= 320);
  await page.getByLabel("Name").fill("refunds");
  await page.getByLabel("Partitions").fill("30");
  await page.getByLabel("Replicas").fill("4");
  await page.getByLabel("Configs").fill("\n retention.ms = 7200000 \n");
  await press(page, "Create");
  await page.getByRole("alert").getByText('Cannot create topic "refunds"').waitFor();
  await page.getByLabel("Replicas").fill("2");
  await press(page, "Create");
  await page.getByText("2 h", { exact: true }).waitFor();
  await rowsOf(page, "Partitions", (rows) => rows.length === 25 && rows.every((row) => /^\d\d$/.test(row[2])));
  await press(page, "Next");
  await rowsOf(page, "Partitions", (rows) => rows.map((row) => row[0]).join() === "25,26,27,28,29");

  await page.getByRole("link", { name: "Configs" }).click();
  await press(page, "Edit retention.ms");
  await page.getByLabel("Value").fill("60000");
  await press(page, "Preview");
  await page.getByText("retention.ms goes from 7200000 to 60000.").waitFor();
  await press(page, "Save");
  await rowsOf(page, "Configs", (rows) => rows[0].join() === "retention.ms,60000,This topic,Edit");
  await press(page, "Edit retention.ms");
  await page.getByLabel("Go back to the cluster's default").check();
  await press(page, "Preview");
  await press(page, "Save");
  await page.getByText("7 days").waitFor();
});

test("records are found by their age, offset, time and key", async (context) => {
  const page = await open(context, "topic?name=orders&tab=records");
  await rowsOf(page, "Records", (rows) => rows.length === 50);
  await page.getByLabel("From").selectOption("Oldest");
  await press(page, "Search");
  const seen = new Set();
  for (const size of [50, 50, 20]) {
    if (seen.size === 0) await page.getByRole("button", { name: "Next" }).waitFor();
    else await press(page, "Next");
    const rows = await rowsOf(page, "Records", (rows) => rows.length === size && !seen.has(rows[0][4]));
    rows.forEach((row) => seen.add(row[4]));
  }
  assert.equal(seen.size, 120);

  await page.getByLabel("Key").fill("store-7");
  await press(page, "Search");
  const keyed = await rowsOf(page, "Records", (rows) => rows.length === 10);
  assert.deepEqual(
    keyed.map((row) => row[4]),
    lines(10, (index) => `order ${7 + 12 * index}`),
  );
  await page.getByLabel("Key").fill("");
  await page.getByLabel("From").selectOption("An offset");
  await page.getByLabel("Offset", { exact: true }).fill(keyed[3][2]);
  await page.getByLabel("Partition", { exact: true }).fill(keyed[3][1]);
  await press(page, "Search");
  await rowsOf(page, "Records", (rows) => rows[0][4] === keyed[3][4]);

  const moment = (Math.floor(Date.now() / 1000) + 1) * 1000;
  await waitUntil("the next second", () => Date.now() > moment);
  cluster.produce("orders", ["store-7\tlate"]);
  await page.getByLabel("From").selectOption("A time");
  await page.getByLabel("Local time").fill(new Date(moment).toISOString().slice(0, 19).replace(/:00$/, ""));
  await press(page, "Search");
  await rowsOf(page, "Records", (rows) => rows.length === 1 && rows[0][4] === "late");
});

test("markup in a record, a group's name and a client id stays text", async (context) => {
  cluster.create("markup", 1);
  cluster.produce("markup", [`${MARKUP}\t${MARKUP}`, "bytes\t\xff\xfe"], "-H", `<i>=${MARKUP}`);
  const group = `../?&#${MARKUP}`;
  cluster.kcat("-X", `client.id=${MARKUP}`, "-G", group, "markup");
  const page = await open(context, "topic?name=markup&tab=records");
  const rows = await rowsOf(page, "Records", (rows) => rows.length === 2);
  assert.deepEqual(
    rows.map((row) => row.slice(3, 5)),
    [
      ["bytes", "base64 //4="],
      [MARKUP, MARKUP],
    ],
  );
  await press(page, "Open");
  assert.deepEqual(await page.locator("dialog pre").allTextContents(), [MARKUP, MARKUP, MARKUP]);
  await page.getByRole("heading", { name: "Header <i>" }).waitFor();
  await press(page, "Close");

  await page.getByRole("link", { name: "Groups" }).click();
  await page.getByRole("link", { name: group }).click();
  await page.getByRole("link", { name: "Members" }).click();
  await rowsOf(page, "Members", (rows) => rows[0][0] === MARKUP && rows[0][3] === "markup 0");
  await page.getByRole("link", { name: "History" }).click();
  await rowsOf(page, "Rebalances", (rows) => rows[0][1].startsWith(`Joined ${MARKUP}`));
  assert.equal(await page.locator("main img").count(), 0);
  assert.equal(await page.title(), `${group} · Penstock`);
  await press(page, "Reset offsets");
  await press(page, "Preview");
  await page.getByRole("alert").getByText("it has members").waitFor();
});

test("group shows its lag, and its offsets change only after a preview", async (context) => {
  cluster.create("invoices", 1);
  cluster.produce(
    "invoices",
    lines(10, () => "key\tread"),
  );
  await once(cluster.kcat("-X", "auto.offset.reset=earliest", "-e", "-G", "billing", "invoices"), "exit");
  cluster.produce(
    "invoices",
    lines(5, () => "key\tunread"),
  );
  const page = await open(context, "groups");
  await rowsOf(page, "Groups", (rows) => rows.some((row) => row.join() === "billing,Empty,classic,invoices,0,5"));
  await page.getByRole("link", { name: "billing" }).click();
  await rowsOf(page, "Partitions", (rows) => /^invoices,0,10,5,[1-9][\d.]* (ms|s|min),.*,7 days/.test(rows[0].join()));
  await press(page, "Reset offsets");
  await press(page, "Preview");
  await page.getByText("Records to be read again: 10.").waitFor();
  await page.getByLabel("Move to").selectOption("Forward or back");
  await page.getByLabel("Records").fill("-3");
  await press(page, "Preview");
  await rowsOf(page, "New offsets", (rows) => rows[0].join() === "invoices-0,10,7,8");
  await press(page, "Reset offsets");
  await rowsOf(page, "Partitions", (rows) => rows[0].slice(0, 4).join() === "invoices,0,7,8");
});

test("preview of growth from one partition says that its partitioner is a guess", async (context) => {
  cluster.run("topic", "create", "single", "--partitions", "1");
  cluster.produce(
    "single",
    lines(20, (index) => `order-${index}\tpaid`),
  );
  const page = await open(context, "topic?name=single");
  await rowsOf(page, "Hot keys", (rows) => rows.length > 0);
  await press(page, "Add partitions");
  await page.getByLabel("Partitions in all").fill("6");
  await press(page, "Preview");
  await page.getByText("This is a guess: the crc32 partitioner fits as well").waitFor();
});

test("hot key is named, growth is previewed, and the gate that it leaves is lifted", async (context) => {
  cluster.run("topic", "create", "sales", "--partitions", "3", "--config", "penstock.ordered.growth=true");
  cluster.produce(
    "sales",
    lines(1000, (index) => `store-${index % 10 ? 1 : 2 + ((index / 10) % 10)}\tsale`),
  );
  const settings = [
    "session.timeout.ms=6000",
    "heartbeat.interval.ms=500",
    "auto.offset.reset=earliest",
    "client.id=till",
  ];
  const member = cluster.kcat(...settings.flatMap((it) => ["-X", it]), "-G", "tills", "sales");
  const page = await open(context, "group?name=tills&tab=history");
  await rowsOf(page, "Rebalances", (rows) => rows[0][4] === "3 partitions");
  await press(page, "3 partitions");
  await rowsOf(page, "Moves", (rows) => rows[0][0] === "sales 0, 1, 2" && rows[0][2].startsWith("till-"));

  await page.evaluate(() => (location.hash = "#/topic?name=sales"));
  await rowsOf(page, "Hot keys", (rows) => rows[0][0] === "store-1" && Math.abs(parseInt(rows[0][3]) - 90) < 8);
  await rowsOf(page, "Partitions", (rows) => rows.some((row) => parseInt(row[6]) >= 90));
  await press(page, "Add partitions");
  await page.getByLabel("Partitions in all").fill("4");
  await press(page, "Preview");
  await page.getByRole("alert").getByText("multiple").waitFor();
  await page.getByLabel("Partitions in all").fill("6");
  await press(page, "Preview");
  await page.getByText('Growth will not help: the key "store-1"').waitFor();
  await rowsOf(page, "New shares", (rows) => rows.length === 6);
  await press(page, "Add partitions");
  await rowsOf(page, "Partitions", (rows) => rows.length === 6);

  await page.goBack();
  await rowsOf(page, "Gates", (rows) => rows.map((row) => row[1]).join() === "3,4,5");
  await press(page, "Lift the gate of sales-4");
  await press(page, "Lift the gate");
  await rowsOf(page, "Gates", (rows) => rows.map((row) => row[1]).join() === "3,5");
  member.kill("SIGKILL");
  await rowsOf(page, "Rebalances", (rows) => rows.some((row) => /(Session timed out|Missed rejoin) till/.test(row[1])));
});

test("keyboard alone reaches a record, and a refresh leaves the focus where it is", async (context) => {
  const page = await open(context, "");
  const focused = () => page.evaluate(() => document.activeElement?.textContent);
  /** @param {string} text */
  async function tabTo(text) {
    for (let presses = 0; (await focused()) !== text; presses++) {
      assert(presses < 30, `Tab does not reach ${text}`);
      await page.keyboard.press("Tab");
    }
  }
  await page.getByText("Healthy").waitFor();
  await tabTo("Topics");
  await page.keyboard.press("Enter");
  await rowsOf(page, "Topics", () => true);
  await page.keyboard.type("/ORD");
  await rowsOf(page, "Topics", (rows) => rows.length === 1);
  await tabTo("orders");
  cluster.create("fjords", 1);
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await rowsOf(page, "Topics", (rows) => rows.length === 2);
  assert.equal(await focused(), "orders");
  await page.keyboard.press("Enter");
  await rowsOf(page, "Partitions", () => true);
  await tabTo("Records");
  await page.keyboard.press("Enter");
  await rowsOf(page, "Records", () => true);
  await tabTo("Open");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(await focused(), "Open");
});

test("another site can link to the console, but not act through it", async (context) => {
  const target = cluster.nodes[0].console;
  const site = createServer((_, response) =>
    response.setHeader("content-type", "text/html").end(`<a href="${target}">go</a>`),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  const page = await browser.newPage();
  context.after(() => page.close().then(() => site.close()));
  await page.goto(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}/`);
  const read = await page.evaluate(async (url) => {
    await fetch(url, { method: "POST", mode: "no-cors", body: '{"name":"planted"}' }).catch(() => null);
    return fetch(url).then(
      (response) => response.text(),
      () => null,
    );
  }, `${target}console/api/topics`);
  assert.equal(read, null);
  await page.getByRole("link").click();
  await page.getByRole("link", { name: "Topics" }).click();
  assert(!(await rowsOf(page, "Topics", () => true)).flat().includes("planted"));
});

test("overview names a broker that is down and the partitions that lack it", async (context) => {
  const page = await visit(context, browser, cluster.nodes[0].console);
  cluster.nodes[2].process.kill("SIGKILL");
  await page.getByText("Broker 3 is down").waitFor();
  await rowsOf(page, "Brokers", (rows) => rows[2][1] === "Down");
  await rowsOf(page, "Partitions that need attention", (rows) => rows.some((row) => row[2] === "Under-replicated"));
});
