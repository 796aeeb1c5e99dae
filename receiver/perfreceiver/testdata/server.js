// server.js: an Express server on a free port of the loopback address, which it prints. It ends at a byte of input.
"use strict";
const ejs = require("ejs");
const express = require("express");

const items = Array.from({ length: 40 }, (_, id) => ({ id, name: `item <${id}>`, tags: ["a", "b", String(id)] }));
const page = "<h1><%= title %></h1><ul><% for (const item of items) { %><li><%= item.name %>: <%= item.tags.join() %></li><% } %></ul>";

const app = express();
app.use(express.json());
app.get("/page/:title", (request, response) => response.send(ejs.render(page, { title: request.params.title, items })));
app.post("/items", (request, response) => response.json(items.filter((item) => item.id >= request.body.from)));
const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.once("data", () => process.exit());
