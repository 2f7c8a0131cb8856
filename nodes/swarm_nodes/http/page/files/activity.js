// What one model's running totals say of the last seconds: its speed, each device's work, and what holds it back.

import { sum } from "./format.js";

export const RATES_KEPT = 60;
const LOOKS_KEPT = 5;
const NOTABLE_LAG = 0.15; // of the time
const START = { seconds: -Infinity, devices: [] };

const computed = ({ devices }) => sum(devices.map((device) => device.computing_seconds));
const busiestFirst = (works) => works.toSorted((one, other) => other.computing - one.computing);
const duration = (works) => sum(works.map(({ computing, waiting }) => computing + waiting));

export class Activity {
  rates = []; // tokens/s between each two looks
  #last = null;
  #looks = [START]; // the last ones at which the devices had worked

  add(seconds, { generated_tokens: tokens, devices }) {
    const [last, look] = [this.#last, { seconds, tokens, devices }];
    if (last)
      this.rates = [...this.rates, Math.max(tokens - last.tokens, 0) / (seconds - last.seconds)].slice(-RATES_KEPT);
    this.#last = look;

    const gain = computed(look) - computed(this.#looks.at(-1));
    if (gain < 0) this.#looks = [START]; // it was loaded anew
    if (gain) this.#looks = [...this.#looks, look].slice(-LOOKS_KEPT);
  }

  /** The part of its copy's working time that each device computed, by address. Stages take turns, or overlap. */
  busyParts(replicas) {
    const elapsed = this.#looks.at(-1).seconds - this.#looks[0].seconds;
    const parts = replicas.flatMap((stages) => {
      const works = this.#works(stages);
      const whole = Math.min(duration(works.map(([busiest]) => busiest)), stages.length > 1 ? elapsed : Infinity);
      return whole ? works.flat().map(({ address, computing }) => [address, Math.min(computing / whole, 1)]) : [];
    });
    return new Map(parts);
  }

  /** The device that keeps others idle longest, and for what part of the time. With no address, it is the links. */
  drag(replicas) {
    const lags = replicas.flatMap((stages) => {
      const works = this.#works(stages);
      const leaders = busiestFirst(works.map(([busiest]) => busiest));
      const whole = duration(leaders);
      const lag = ([first, next]) =>
        next && { address: first.address, part: (first.computing - next.computing) / whole };
      const links = { part: sum(leaders.map(({ waiting }) => waiting)) / whole };
      return [...works.map(lag), lag(leaders), links.part > 0.5 && links];
    });
    return lags.filter((lag) => lag?.part > NOTABLE_LAG).sort((one, other) => other.part - one.part)[0];
  }

  /** For each stage, its devices' seconds of computing and of waiting. */
  #works(stages) {
    const work = ({ address }) => {
      const total = (look, field) => look.devices.find((device) => device.address === address)?.[field] ?? 0;
      const gain = (field) => total(this.#looks.at(-1), field) - total(this.#looks[0], field);
      return { address, computing: gain("computing_seconds"), waiting: gain("waiting_seconds") };
    };
    return stages.map((stage) => busiestFirst(stage.map(work)));
  }
}
