// Preloaded into servers that have no option for their address, so that they listen on 127.0.0.1 alone.
// Giving `listen` a host would make it bind later, and some of them ask for their port at once.
const { Server } = require("node:net");

const bind = Server.prototype._listen2;
if (!bind) throw new Error("this Node binds its servers in another way");

/** @param {string | null} _address @param {number} port @param {number} _family @param {...unknown} rest */
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
