// The score, and what the page has to say.
import { element, setText } from "../viewer/dom.js";
import { GOALS_TO_WIN } from "./match.js";
import type { Player } from "./player.js";

function noticeFor({ match, refusal, isEvicted, hasBackend }: Player): string {
  if (isEvicted) return "The match was closed by an admin.";
  if (refusal?.code === "forbidden") return `Can't join the match: ${refusal.message}.`;
  if (match?.winner) return `The ${match.winner} team wins!`;
  if (!hasBackend) return "Waiting for the game's backend…";
  return match?.goal ? `Goal for ${match.goal.team}!` : "";
}

function hintFor({ client, match, seat }: Player): string {
  if (!match) return "";
  if (client.session.role === "spectator") return "You are watching. To play, enter a player's token.";
  if (!seat) return "You are watching until a car is free.";
  const hasRival = match.seats.some(({ team, player }) => player && team !== seat.team);
  const advice = !hasRival && seat.id.startsWith("#") ? " A second window is a rival." : "";
  return `You are ${seat.team}. First to ${GOALS_TO_WIN} wins.${advice}`;
}

export function showHud(player: Player): void {
  const { client, match, seat } = player;
  const notice = client.state === "open" ? noticeFor(player) : ""; // otherwise the connection has its own banner
  setText(element("red"), String(match?.score.red ?? 0));
  setText(element("blue"), String(match?.score.blue ?? 0));
  setText(element("hint"), hintFor(player));
  setText(element("notice-text"), notice);
  element("notice").hidden = !notice;
  element("rematch").hidden = !(seat && match?.winner);
  element("again").hidden = !player.isEvicted;
  document.body.dataset.team = player.car ? seat?.team : "";
}
