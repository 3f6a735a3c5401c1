// The fields that name a place in a partition.

import { h } from "../dom.js";
import { choice, field } from "./parts.js";

/**
 * @param {string} label
 * @param {[string, string][]} options Each is `offset`, `time`, `shift`, or a position as the node reads one.
 */
export function positionFields(label, options) {
  const kind = choice(options);
  const inputs = {
    offset: h("input", { type: "number", min: 0, required: true }),
    time: h("input", { type: "datetime-local", step: 1, required: true }),
    shift: h("input", { type: "number", placeholder: "-100", required: true }),
  };
  const labels = new Map([
    ["offset", "Offset"],
    ["time", "Local time"],
    ["shift", "Records"],
  ]);
  const fields = Object.entries(inputs).map(([name, input]) => {
    const element = field(labels.get(name) ?? name, input);
    const reveal = () => (element.hidden = input.disabled = kind.value !== name);
    kind.addEventListener("change", reveal);
    reveal();
    return element;
  });
  return {
    fields: [field(label, kind), ...fields],
    /** @returns {{to: string, shift?: undefined} | {shift: number, to?: undefined}} */
    read() {
      if (kind.value === "shift") return { shift: inputs.shift.valueAsNumber };
      if (kind.value === "time") return { to: `@${new Date(inputs.time.value).getTime()}` };
      return { to: kind.value === "offset" ? String(inputs.offset.valueAsNumber) : kind.value };
    },
  };
}

export function partitionField() {
  const input = h("input", { type: "number", min: 0, max: 2 ** 31 - 1, placeholder: "All" });
  return { field: field("Partition", input), read: () => (input.value ? [input.valueAsNumber] : []) };
}
