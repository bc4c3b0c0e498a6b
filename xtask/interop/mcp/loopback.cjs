// Preloaded into servers that have no option for their address, so that they listen on 127.0.0.1 alone.
const { Server } = require("node:net");

const listen = Server.prototype.listen;

/** @param {number | string} port @param {...unknown} rest */
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", ...rest.filter((argument) => typeof argument === "function"));
};
