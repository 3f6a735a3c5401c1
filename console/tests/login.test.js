// A cluster whose clients must log in, and are held to ACLs.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Cluster, launchBrowser, rowsOf, visit } from "./rig.js";

const MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const AS_ADMIN = `${MODULE} username="admin" password="admin-secret"`;
const cluster = new Cluster();
const browser = await launchBrowser();

before(async () => {
  await cluster.start(3, {
    "listener.security.protocol.map": "CLIENTS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.clients.plain.sasl.jaas.config": `${AS_ADMIN} user_admin="admin-secret" user_alice="her-secret";`,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin;User:ANONYMOUS",
  });
  cluster.configureCommands(`security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=${AS_ADMIN};`);
  ["orders", "wages"].forEach((topic) => cluster.create(topic, 3));
  cluster.run("acl", "create", "--principal", "User:alice", "--operation", "read", "--topic", "orders");
});

after(async () => {
  await browser.close();
  await cluster.stop();
});

/**
 * @param {import("playwright-core").Page} page
 * @param {string} user
 * @param {string} password
 */
async function logIn(page, user, password) {
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

test("each user sees and does what her ACLs allow, between her login and its end", async (context) => {
  const page = await visit(context, browser, `${cluster.nodes[1].console}#/topics`);
  await logIn(page, "alice", "wrong");
  await page.getByRole("alert").getByText("Wrong user or password").waitFor();
  await logIn(page, "alice", "her-secret");
  await rowsOf(page, "Topics", (rows) => rows.map((row) => row[0]).join() === "orders");
  assert.deepEqual(
    (await page.context().cookies()).map((it) => [it.httpOnly, it.sameSite]),
    [[true, "Strict"]],
  );
  await page.getByRole("button", { name: "Create topic" }).click();
  await page.getByLabel("Name").fill("hers");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("not authorized").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "orders" }).click();
  await rowsOf(page, "Partitions", (rows) => rows.length === 3 && rows.every((row) => row[4] === "0"));

  await page.getByRole("link", { name: "Topics" }).first().click();
  await page.getByRole("button", { name: "Log out" }).click();
  await logIn(page, "admin", "admin-secret");
  await rowsOf(page, "Topics", (rows) => rows.map((row) => row[0]).join() === "orders,wages");
  await page.context().clearCookies();
  await page.evaluate(() => (location.hash = "#/groups"));
  await page.getByLabel("Password").waitFor();
});
