// Puts the page together.

import { mountAddress } from "./address.js";
import { Camera } from "./camera.js";
import { mountCorrections } from "./corrections.js";
import { mountEditing } from "./editing.js";
import { mountKeys } from "./keys.js";
import { mountLayers } from "./layers.js";
import { mountLife } from "./life.js";
import { warn } from "./notices.js";
import { Player } from "./player.js";
import { mountReview } from "./review.js";
import { loadHeader } from "./sequence.js";
import { mountStage } from "./stage.js";
import { mountTransport } from "./transport.js";

async function main() {
  const [player, camera] = [new Player(loadHeader()), new Camera()];
  mountStage(player, camera);
  mountLayers(player);
  mountTransport(player);
  mountEditing(player);
  mountLife(player);
  mountCorrections(player);
  mountReview(player, camera);
  mountKeys(player);
  await mountAddress(player, camera);
  document.body.classList.add("ready");
}

addEventListener("unhandledrejection", ({ reason }) => warn(`The page has failed: ${reason}`));
main();
