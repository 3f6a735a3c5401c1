// A cluster of the real binary, and a browser to look at it with.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const BINARY = process.env.PENSTOCK ?? fileURLToPath(new URL("../../target/debug/penstock", import.meta.url));
const PATIENCE_MS = 60_000;

/**
 * @param {string} what
 * @param {() => unknown} holds
 */
export async function waitUntil(what, holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(100);
  }
}

/**
 * Voters must know each other's ports before they start.
 * @param {number} count
 */
async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => /** @type {import("node:net").AddressInfo} */ (server.address()).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export class Cluster {
  home = mkdtempSync(join(tmpdir(), "penstock-console-"));
  /** @type {{process: import("node:child_process").ChildProcess, log: string, address: string, console: string}[]} */
  nodes = [];
  /** @type {import("node:child_process").ChildProcess[]} */
  #children = [];
  /** @type {string[]} */
  #commandWords = [];

  /**
   * @param {number} count
   * @param {Record<string, string | number>} [extra]
   */
  async start(count, extra = {}) {
    const ports = await freePorts(3 * count);
    const at = (/** @type {number} */ id, /** @type {number} */ use) => `127.0.0.1:${ports[3 * (id - 1) + use]}`;
    const ids = Array.from({ length: count }, (_, index) => index + 1);
    for (const id of ids) {
      const settings = {
        "node.id": id,
        "process.roles": "broker,controller",
        listeners: `CLIENTS://${at(id, 0)},CONTROLLER://${at(id, 1)}`,
        "listener.security.protocol.map": "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "CLIENTS",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ids.map((voter) => `${voter}@${at(voter, 1)}`).join(","),
        "log.dirs": `data-${id}`,
        "default.replication.factor": count,
        "offsets.topic.replication.factor": count,
        "offsets.topic.num.partitions": 4,
        "group.initial.rebalance.delay.ms": 0,
        "penstock.shards": 2,
        "penstock.pin.cores": "false",
        "penstock.http.listener": at(id, 2),
        ...extra,
      };
      const words = Object.entries(settings).flatMap(([key, value]) => ["--override", `${key}=${value}`]);
      const child = spawn(BINARY, ["serve", ...words], {
        cwd: this.home,
        env: {},
        stdio: ["ignore", "ignore", "pipe"],
      });
      const node = { process: child, log: "", address: at(id, 0), console: `http://${at(id, 2)}/` };
      child.stderr.on("data", (text) => (node.log += text));
      this.nodes.push(node);
      this.#children.push(child);
    }
    await waitUntil("the nodes to be ready", () => {
      this.nodes.forEach((node) => assert.equal(node.process.exitCode, null, node.log));
      return this.nodes.every((node) => node.log.includes("ready for clients"));
    });
  }

  /** @param {string} properties */
  configureCommands(properties) {
    const file = join(this.home, "client.properties");
    writeFileSync(file, properties);
    this.#commandWords = ["--command-config", file];
  }

  /**
   * @param {string} topic
   * @param {number} partitions
   */
  create(topic, partitions) {
    this.run("topic", "create", topic, "--partitions", String(partitions));
  }

  /**
   * Runs a `penstock` command, and returns what it prints.
   * @param {string[]} words
   */
  run(...words) {
    const all = [...words, ...this.#commandWords, "--bootstrap-server", this.nodes[0].address];
    return execFileSync(BINARY, all, { encoding: "utf8", timeout: PATIENCE_MS });
  }

  /**
   * @param {string} topic
   * @param {string[]} lines Each is a key, a tab and a value.
   * @param {string[]} words
   */
  produce(topic, lines, ...words) {
    const input = Buffer.from(lines.join("\n") + "\n", "latin1");
    const all = ["-b", this.nodes[0].address, "-P", "-t", topic, "-K", "\t", "-X", "partitioner=murmur2", ...words];
    execFileSync("kcat", all, { input, timeout: PATIENCE_MS });
  }

  /**
   * Runs kcat until it ends or the cluster stops.
   * @param {string[]} words
   */
  kcat(...words) {
    const child = spawn("kcat", ["-b", this.nodes[0].address, ...words], { stdio: ["pipe", "ignore", "ignore"] });
    this.#children.push(child);
    return child;
  }

  async stop() {
    const running = this.#children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
    rmSync(this.home, { recursive: true });
    this.nodes.forEach((node) => assert(!node.log.includes("panicked at"), node.log));
  }
}

export function launchBrowser() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  });
}

/**
 * The test fails if the page throws, breaks its policy, or loads anything from elsewhere.
 * @param {import("node:test").TestContext} test
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 */
export async function visit(test, browser, url) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: "UTC" });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).host === new URL(url).host || faults.push(request.url()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * The text of each cell in a table, once the rows are as expected.
 * @param {import("playwright-core").Page} page
 * @param {string} name
 * @param {(rows: string[][]) => unknown} holds
 */
export async function rowsOf(page, name, holds) {
  /** @type {string[][]} */
  let rows = [];
  const lines = page.getByRole("table", { name, exact: true }).locator("tbody tr");
  const read = () =>
    lines.evaluateAll((all) => all.map((row) => [...row.children].map((cell) => `${cell.textContent}`)));
  await waitUntil(name, async () => (rows = await read()).length > 0 && holds(rows)).catch(() => {
    assert.fail(`the table of ${name} stayed at ${JSON.stringify(rows)}`);
  });
  return rows;
}
