// Turns model requests made with the global fetch to the gateway. Node loads this through NODE_OPTIONS.
"use strict";

const paths = require("./model_paths.json");

const IS_CALL = new RegExp(paths.is_call);
const NAMES_MODEL = new RegExp(paths.names_model);
const usual = globalThis.fetch;
const directAgents = new WeakMap();

// undici keeps its settings under symbols.
function readSetting(holder, description) {
  return holder[Object.getOwnPropertySymbols(holder).find((symbol) => symbol.description === description)];
}

async function namesModel(request, body) {
  if (body == null && request) body = await request.clone().text();
  else if (body instanceof Blob) body = await body.text();
  else if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) body = new TextDecoder().decode(body);
  return typeof body === "string" && typeof JSON.parse(body).model === "string";
}

function isExempt(url, noProxy) {
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  return noProxy.toLowerCase().split(/[,\s]+/).some((entry) => {
    const [, host, onlyPort] = entry.match(/^\*?\.?(.*?)(?::(\d+))?$/);
    const matches = host && (url.hostname === host || url.hostname.endsWith(`.${host}`));
    return entry === "*" || (matches && (!onlyPort || onlyPort === port));
  });
}

function refuseOwnConnection(options) {
  const { ca, cert, pfx, socketPath, lookup, servername, rejectUnauthorized } = options ?? {};
  if (typeof options === "function" || ca || cert || pfx || socketPath || lookup || servername) throw new Error();
  if (rejectUnauthorized === false) throw new Error();
}

// The proxy that a dispatcher would use, and one that uses none. Throws where the gateway cannot do as it would.
function findWay(dispatcher, url) {
  const kind = dispatcher.constructor.name;
  if (kind === "EnvHttpProxyAgent") {
    const { env } = process;
    const noProxy = readSetting(dispatcher, "no proxy agent");
    const proxied = readSetting(dispatcher, `${url.protocol.slice(0, -1)} proxy agent`);
    return findWay(isExempt(url, env.no_proxy ?? env.NO_PROXY ?? "") ? noProxy : proxied, url);
  }
  if (kind === "ProxyAgent") {
    refuseOwnConnection(readSetting(dispatcher, "request tls settings"));
    const proxy = new URL(readSetting(dispatcher, "proxy agent options").uri);
    const login = readSetting(dispatcher, "proxy headers")["proxy-authorization"];
    if (!proxy.protocol.startsWith("http")) throw new Error();
    if (login) {
      const [, user, password] = atob(login.match(/^Basic (.*)/)[1]).match(/^([^:]*):?(.*)/);
      Object.assign(proxy, { username: encodeURIComponent(user), password: encodeURIComponent(password) });
    }
    // Node does not export its Agent class, but each ProxyAgent holds an instance.
    const Agent = readSetting(dispatcher, "proxy agent").constructor;
    if (!directAgents.has(Agent)) directAgents.set(Agent, new Agent());
    return { proxy: proxy.href.replace(/\/$/, ""), dispatcher: directAgents.get(Agent) };
  }
  if (kind !== "Agent") throw new Error(); // a mock, or the application's own
  const options = readSetting(dispatcher, "options");
  refuseOwnConnection(options);
  refuseOwnConnection(options.connect);
  return { dispatcher };
}

// A promise of the arguments for the gateway; or nothing, at once, for what is plainly no model request.
function turn(input, init) {
  const gateway = process.env.CASEWATCH_GATEWAY;
  const request = input instanceof Request ? input : null;
  const url = new URL(request ? request.url : input);
  const isAddressed = url.href.startsWith(`${gateway}/`);
  const isPost = (init?.method ?? request?.method ?? "GET").toUpperCase() === "POST";
  if (!gateway || !/^https?:$/.test(url.protocol) || url.username) return null;
  if (!isAddressed && !(isPost && IS_CALL.test(url.pathname))) return null;
  if (url.protocol === "https:" && process.env.NODE_TLS_REJECT_UNAUTHORIZED === "0") return null;

  const own = init?.dispatcher ?? (request && readSetting(request, "dispatcher"));
  const shared = globalThis[Symbol.for("undici.globalDispatcher.2")] ?? globalThis[Symbol.for("undici.globalDispatcher.1")];
  const { proxy, dispatcher } = findWay(own ?? shared, url);
  return (async () => {
    if (!isAddressed && !NAMES_MODEL.test(url.pathname) && !(await namesModel(request, init?.body))) return null;
    const headers = new Headers(init?.headers ?? request?.headers);
    const caFile = url.protocol === "https:" && process.env.NODE_EXTRA_CA_CERTS;
    if (proxy || !isAddressed) headers.set("x-casewatch-proxy", proxy ?? "");
    if (caFile) headers.set("x-casewatch-ca", encodeURIComponent(require("node:path").resolve(caFile)));
    const options = { ...init, headers };
    if (own || proxy || dispatcher !== shared) options.dispatcher = dispatcher;
    if (request) {
      for (const name of ["method", "signal", "redirect"]) options[name] ??= request[name];
      if (request.body) options.body ??= await request.arrayBuffer(); // whole, so that it keeps its Content-Length
    }
    const route = `${gateway}/${url.protocol.slice(0, -1)}/${url.host}${url.pathname}${url.search}`;
    return { route: isAddressed ? url.href : route, options, url: url.href };
  })();
}

if (usual) {
  globalThis.fetch = async function fetch(input, init = undefined) {
    let turned;
    try {
      turned = turn(input, init);
      if (turned) turned = await turned;
    } catch {
      turned = null; // what cannot be carried, or is not understood, goes where it went
    }
    if (!turned) return usual(input, init);
    const response = await usual(turned.route, turned.options);
    return Object.defineProperty(response, "url", { value: turned.url, configurable: true });
  };
}
