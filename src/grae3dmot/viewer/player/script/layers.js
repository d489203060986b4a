// The switches of the layers, and the legend.

import { make, part, swatch } from "./dom.js";
import { COLOURS, isLikelyRow } from "./picture.js";

/** @import { Player } from "./player.js" */

/** @param {Player} player */
export function mountLayers(player) {
  player.on(["sequence"], () => {
    const { sequence, header, layers } = player;
    const noDetections = !sequence.detections.x.length && "Give --detections to see them.";
    const noLabels = !sequence.labels.x.length && "Give --labels to see them.";
    const noEllipses = !sequence.ellipses && "A table from grae track --details has them.";
    const allLikely = sequence.tracks.score.every((score) => isLikelyRow(score, header));
    const noUnlikely = allLikely && "There are none. grae track --all-tracks writes them.";
    /** @type {[keyof typeof layers, string, string, string | false][]} with why it is empty */
    const switches = [
      ["tracks", "Tracks", "A dashed box is a prediction.", false],
      ["unlikely", "Unlikely tracks", `Faint: a confidence below ${header.minScore}.`, noUnlikely],
      ["ids", "Ids", "With their classes, when you zoom in.", false],
      ["trails", "Trails", "The last 3 seconds.", false],
      ["detections", "Detections", "Filled, in a colour for each sensor.", noDetections],
      ["scores", "Scores", "Of detections. In a crowd, zoom in.", noDetections],
      ["labels", "Labels", "Filled in grey.", noLabels],
      ["errors", "Errors", "Of the file's likely tracks, by centres within 2 m.", noLabels],
      ["velocities", "Velocities", "An arrow ends where the track will be in 1 s.", false],
      ["covariances", "Covariances", "The centre is inside with a chance of 95%.", noEllipses],
    ];
    const labels = switches.map(([name, text, meaning, lack]) => {
      const box = make("input", { type: "checkbox", name, checked: layers[name] && !lack });
      box.disabled = Boolean(lack);
      box.onchange = () => {
        layers[name] = box.checked;
        fillLegend(player);
        player.emit("view");
      };
      const title = lack || meaning;
      return make("label", { title }, box, text);
    });
    part("layers").replaceChildren(...labels);
    fillLegend(player);
  });
}

/** @param {Player} player */
function fillLegend(player) {
  const { sequence, layers, header } = player;
  const entries = sequence.ego ? [swatch("ego", COLOURS.ego)] : [];
  if (layers.detections && sequence.detections.x.length) {
    const names = sequence.sensorNames.length ? sequence.sensorNames : ["detection"];
    entries.push(...names.map((name, index) => swatch(name, player.sensorColour(index))));
  }
  if (sequence.labels.x.length) {
    if (layers.labels) entries.push(swatch("label", COLOURS.label));
    if (layers.errors) entries.push(...header.colours.errors.map((one) => swatch(...one, true)));
  }
  part("legend").replaceChildren(...entries);
}
