import { readdirSync, readFileSync } from "node:fs";
import { ROOT } from "./harness.js";

export const IN_A_BROWSER = "// In a browser";

/** Every `js` block of the manual, aimed at this server in place of the default ports. */
export function samplesFor(server) {
  const pages = [
    ...readdirSync(ROOT),
    ...readdirSync(`${ROOT}/docs`).map((name) => `docs/${name}`),
    "clients/js/README.md",
  ];
  return pages
    .filter((page) => page.endsWith(".md"))
    .flatMap((page) =>
      [...readFileSync(`${ROOT}/${page}`, "utf8").matchAll(/^```(?:js|javascript)\n(.*?)^```/gms)].map(([, text]) => ({
        page,
        code: text
          .replace(
            /connect\((?:\)|\{(?![^}]*address))/g,
            (call) => `connect({ address: "127.0.0.1:7420",${call.endsWith(")") ? "})" : ""}`,
          )
          .replaceAll("127.0.0.1:7420", server.address)
          .replaceAll("http://127.0.0.1:7421", server.url),
      })),
    );
}
